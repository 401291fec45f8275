"""Scores from the embeddings of a trained :class:`CAGCN`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from torch_geometric_cagcn import ops
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.scorers.base import Cost, Weights
from torch_geometric_cagcn.recommender.scorers.inner_products import (
    InnerProducts,
    apply_popularity,
    unit_scale,
)
from torch_geometric_cagcn.recommender.scorers.propagation import FUSIONS, fusion_move
from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.budget import Degrees
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users
    from torch_geometric_cagcn.training import Trainer
    from torch_geometric_cagcn.training.state import TrainState

_TRAINING_TABLES = 7  # Weights, best weights, Adam's two moments, and a step's buffers.


@dataclass(frozen=True, kw_only=True)
class EmbeddingSettings:
    embedding_dim: int = setting(64, "The width of the embeddings.", within="positive")
    num_layers: int = setting(3, "Layers of propagation; 0 is matrix factorisation.")
    gamma: float = setting(
        1.0, "The weight of CIR in the embeddings; 0 is LightGCN.", grid=(0.0, 1.0)
    )
    fusion: str = setting(
        "sum", "How the embeddings fuse CIR.", within=FUSIONS, grid=FUSIONS
    )
    popularity: float | None = setting(
        None,
        "Embeddings score by their cosine times the item's degree to this power, or "
        "else by their inner product.",
        within="real",
        grid=tuple(step / 20 for step in range(13)),
    )


@dataclass(frozen=True, eq=False)
class EmbeddingScorer(InnerProducts):
    """A user's embedding is their own row's share, plus the sum over their items of
    ``history_weight`` times ``item_message``. A new user has only the sum.
    """

    item_message: "Tensor"
    history_weight: "Tensor"  # One for each entry of `graph`.
    graph: "ops.Csr"
    settings: "Settings"

    name = "embeddings"
    searched = ("temperature", "fusion", "gamma", "metric")
    refined = "popularity"
    memory_cure = "lower 'embedding_dim'"
    is_trained = True

    @classmethod
    def trainer(
        cls, work: "Workspace", settings: "Settings"
    ) -> tuple["Trainer", "TrainState"]:
        from torch_geometric_cagcn import CAGCN
        from torch_geometric_cagcn.training import Trainer

        width, cluster = settings.embedding_dim, work.cluster
        if width < cluster.size:
            raise InputError(
                f"{cluster.size} ranks cannot share {width} columns; raise "
                "'embedding_dim'"
            )
        own_width = len(range(width)[cluster.columns(width)])
        options = own_width, settings.num_layers, settings.gamma, settings.fusion
        model = CAGCN(*(work.log.size + options)).to(work.device).float()
        trainer = Trainer(model, settings, progress=work.progress, cluster=cluster)
        return trainer, trainer.start(width=width)

    @classmethod
    def training_graph(
        cls, work: "Workspace", settings: "Settings", trainer: "Trainer"
    ) -> Any:
        from torch_geometric_cagcn.training.objective import FusedGraph, is_plain_cagcn

        if not is_plain_cagcn(trainer.model):  # A global hook has to see its calls.
            return work.transform(settings, settings.gamma)(work.data())
        matrix = work.fused(settings, settings.gamma, settings.fusion)
        # A copy, so that the transpose that it caches does not outlive the run.
        return FusedGraph(work.graph, replace(matrix))

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        graph, table = work.graph, weights["embedding.weight"]
        matrix = work.fused(settings, settings.gamma, settings.fusion)
        alpha = [1 / (settings.num_layers + 1)] * (settings.num_layers + 1)
        # One layer short of the end, an item holds all that it passes to its users.
        message = ops.LayerSum(matrix, alpha[1:] or [0.0], table).forward(table)
        final = matrix.matmul(message, base=table, base_scale=alpha[0])
        final, message = (
            work.cluster.all_columns(columns, settings.embedding_dim)
            for columns in (final, message[graph.num_rows :].clone())
        )
        users, items = final.split(work.log.size)
        scale = apply_popularity(users, items, graph, settings.popularity)
        weight = scale.repeat_interleave(graph.degree).mul_(
            matrix.value[: len(graph.col)]
        )
        return cls(users, items, message, weight, graph, settings)

    def weights(self, work: "Workspace") -> Weights:
        """Undoes :meth:`fit`, which is linear in the table but for the rows' scales."""
        import torch
        from scipy.sparse.linalg import LinearOperator, bicgstab

        settings, graph, message = self.settings, self.graph, self.item_message
        matrix = work.fused(settings, settings.gamma, settings.fusion)
        share, fused = 1 / (settings.num_layers + 1), matrix.value[: len(graph.col)]
        scale = message.new_ones(graph.num_rows)
        scale[graph.row] = self.history_weight / fused
        users = self.user_table / scale[:, None] - ops.Matrix(graph, fused).matmul(
            message
        )
        table = torch.cat([users / share, self.item_table])
        if not settings.num_layers:
            return {"embedding.weight": table}
        layers = ops.LayerSum(matrix, [share] * settings.num_layers, table)

        def messages(users: "Tensor", items: Any) -> Any:
            items = torch.as_tensor(items).to(message).view_as(message)
            total = layers.forward(torch.cat([users, items]))
            return total[graph.num_rows :].flatten().cpu().numpy().copy()

        wanted = message.flatten().cpu().numpy() - messages(users / share, 0 * message)
        from_items = partial(messages, 0 * users)
        operator = LinearOperator((len(wanted),) * 2, from_items, dtype=wanted.dtype)
        items = bicgstab(operator, wanted, rtol=1e-5, maxiter=100)[0]
        table[graph.num_rows :] = torch.from_numpy(items).view_as(message)
        return {"embedding.weight": table}

    @classmethod
    def carried(
        cls, weights: Weights, origin: tuple["Tensor", "Tensor"], size: tuple[int, int]
    ) -> Weights:
        """New rows start near 0, so at first their neighbours speak for them."""
        import torch

        old, generator = weights["embedding.weight"], torch.Generator().manual_seed(0)
        noise = torch.randn(sum(size), old.size(1), generator=generator).to(old)
        table = noise.mul_(0.01 * old.std())
        table[torch.cat([origin[0], origin[1] + size[0]]).to(old.device)] = old
        return {"embedding.weight": table}

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        graph, width = saved.graph, settings.embedding_dim
        return cls(
            saved("user_embedding", graph.num_rows, width),
            saved("item_embedding", graph.num_cols, width),
            saved("item_message", graph.num_cols, width),
            saved("history_weight", len(graph.col)),
            graph,
            settings,
        )

    def tensors(self) -> dict[str, "Tensor | None"]:
        return super().tensors() | {
            "item_message": self.item_message,
            "history_weight": self.history_weight,
        }

    def user_vectors(self, users: "Users") -> "Tensor":
        vectors = super().user_vectors(users)
        if not users.is_stored.all():
            new = (~users.is_stored).nonzero()[:, 0]
            vectors[new] = self._fold_in(users.history.select(new)[0])[0]
        return vectors

    def contributions(self, user: "Users", item: int) -> "Tensor":
        if not user.is_stored:
            weight = self._fold_in(user.history)[1]
        else:
            weight = self.history_weight[self.graph.select(user.row)[1]]
        return weight * (self.item_message[user.history.col] @ self.item_table[item])

    def _fold_in(self, history: "ops.Csr") -> tuple["Tensor", "Tensor"]:
        """New users' embeddings, and the weights of their items in them."""
        settings, by_item, user = self.settings, self.graph.transposed[0], history.row
        if settings.num_layers == 0 and len(settings.shares()) == 1:
            raise InputError(
                "Matrix factorisation knows nothing of a new user; train with "
                "'num_layers' of at least 1"
            )
        phi = self.item_message.new_ones(len(history.col))
        if settings.gamma and settings.metric != "uniform":
            options, sizes = (
                (settings.L, settings.metric, settings.beta),
                history.degree,
            )
            for items, own in zip(
                *(t.split(sizes.tolist()) for t in (history.col.long(), phi)),
                strict=True,
            ):
                own.copy_(ops.cir_of_outsider(by_item, items, *options))
        size, degree = (by_item.num_rows, history.num_rows), by_item.degree.clamp(min=1)
        weight = ops.fuse(
            (history.col, user),
            phi,
            None,
            size,
            settings.gamma,
            settings.fusion,
            degree,
        )
        vectors = ops.Matrix(history, weight).matmul(self.item_message)
        if settings.popularity is None:
            return vectors, weight
        scale = unit_scale(vectors)
        return vectors * scale[:, None], weight * scale[user]

    @classmethod
    def key(cls, settings: "Settings") -> dict[str, Any]:
        is_unused = {
            "temperature": settings.loss != "softmax",
            "popularity": settings.popularity is None,
            "metric": not settings.gamma,
        }
        return {k: v for k, v in super().key(settings).items() if not is_unused.get(k)}

    @classmethod
    def move(cls, settings: "Settings", name: str, value: Any) -> dict[str, Any]:
        if name in ("temperature", "popularity") and name not in cls.key(settings):
            return {}
        return fusion_move(settings, name, value, "gamma", "fusion")

    @classmethod
    def cost(cls, degrees: "Degrees", settings: "Settings") -> Cost:
        edges, width = degrees.num_edges, settings.embedding_dim
        nodes = degrees.num_users + degrees.num_items
        product = (4 * edges * settings.num_layers + 40 * nodes) / 10
        if settings.loss == "bpr":
            epoch = product * edges / settings.batch_size
        else:
            logits = degrees.num_users * settings.num_negatives / 16
            epoch = product * settings.steps_per_epoch + logits
        return Cost(
            fit_steps=epoch * width * settings.epochs,
            steps_per_user=degrees.num_items * (1 + width / 64),
            memory=4 * nodes * width * (2 + _TRAINING_TABLES / degrees.num_ranks),
        )

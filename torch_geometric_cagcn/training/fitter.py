"""From settings and a graph to a finished recommender."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.nn import CAGCN, PathScore
from torch_geometric_cagcn.nn.path_score import popularity_boost
from torch_geometric_cagcn.nn.ranker import Ranker, Users
from torch_geometric_cagcn.ops.backend import empty
from torch_geometric_cagcn.ops.layer_sum import LayerSum
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.journal import Journal
from torch_geometric_cagcn.training.settings import Settings
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.training.trained import Trained, unit_scale
from torch_geometric_cagcn.training.trainer import Trainer
from torch_geometric_cagcn.training.validation import Validation
from torch_geometric_cagcn.transforms import AddCIRWeights


class Fitter:
    """Trains and assembles models on one graph, whose preparation they all share."""

    def __init__(self, data: HeteroData, journal: Journal, progress: bool) -> None:
        self.data, self.journal, self.progress = data, journal, progress
        self.size = data["user"].num_nodes, data["item"].num_nodes
        self._weighted: dict[tuple, HeteroData] = {}

    def train(
        self,
        name: str,
        settings: Settings,
        validation: Validation | None = None,
        avoid: Tensor | None = None,
        watch: Callable[[TrainState], None] = lambda state: None,
    ) -> TrainState:
        """The run called ``name``, from the journal as far as that has it.

        Once it has ended, its state keeps the best weights and no optimiser.
        """
        state = self.journal.runs.get(name)
        if state is not None and not state.weights:  # They were freed.
            state = None
        if state is not None and not state.optimizer:
            return state
        model = self.model(settings, None)
        trainer = self.trainer(model, settings)
        state = self.journal.runs[name] = state or trainer.start(
            width=settings.embedding_dim
        )

        def validate() -> dict[str, float]:
            assert validation
            trained = self.assemble(replace(settings, blend=0), model.embedding.weight)
            return validation(partial(self.recommend, trained.ranker))

        def on_epoch(state: TrainState) -> None:
            watch(state)
            self.journal.save_if_due()

        trainer.run(
            self.weighted(settings, settings.gamma),
            validate if validation else None,
            stop_epoch=settings.stop_epoch,
            avoid=avoid,
            state=state,
            on_epoch=on_epoch,
            label=name,
        )
        state.optimizer, state.best_weights = {}, {}
        return state

    @torch.no_grad()
    def assemble(self, settings: Settings, table: Tensor | None) -> Trained:
        """The recommender of these settings; ``table`` holds the layer-0 embeddings."""
        paths = None
        if settings.blend > 0:
            scorer = PathScore(
                settings.path_gamma,
                settings.path_fusion,
                settings.path_popularity,
                activity=settings.path_activity,
                sharpen=settings.path_sharpen,
            )
            ranker = scorer.ranker(self.weighted(settings, settings.path_gamma))
            if table is None or settings.blend == 1:
                return Trained(settings, ranker)
            paths = ranker.paths

        assert table is not None
        model, table = self.model(settings, table), table.detach()
        data = self.weighted(settings, settings.gamma)
        seen, matrix = model.seen(data), model.fused_matrix(data)
        # One layer short of the end, an item holds all that it passes to its users.
        message = LayerSum(matrix, model.alpha[1:] or [0.0], table).forward(table)
        final = matrix.matmul(message, base=table, base_scale=model.alpha[0])
        users, items = self.whole(final, settings).split(self.size)
        weight = matrix.value[: len(seen.col)]
        if settings.popularity is not None:
            scale = unit_scale(users)
            users, weight = users.mul_(scale[:, None]), weight * scale[seen.row]
            boost = popularity_boost(seen, settings.popularity)
            items.mul_((unit_scale(items) * boost)[:, None])
        ranker = Ranker(Users(seen, users), items, paths, settings.blend)
        message = self.whole(message[self.size[0] :], settings)
        return Trained(settings, ranker, message, weight)

    def weighted(self, settings: Settings, gamma: float) -> HeteroData:
        if gamma == 0:
            return self.data
        key = settings.L, settings.metric, settings.beta
        if key not in self._weighted:
            self._weighted[key] = self.transform(settings)(self.data)
        return self._weighted[key]

    def transform(self, settings: Settings) -> Callable[[HeteroData], HeteroData]:
        options = settings.L, settings.metric, settings.beta
        return AddCIRWeights(*options, progress=self.progress)

    def model(self, settings: Settings, table: Tensor | None) -> CAGCN:
        """A model around ``table``, or around fresh memory."""
        width, device = self.width(settings), self.data[USER_TO_ITEM].edge_index.device
        with torch.device("meta"):
            model = CAGCN(
                *self.size, width, settings.num_layers, settings.gamma, settings.fusion
            )
        if table is None:
            table = empty(torch.empty(0, device=device), sum(self.size), width)
        model.embedding.weight = torch.nn.Parameter(table.detach())
        return model

    def trainer(self, model: CAGCN, settings: Settings) -> Trainer:
        return Trainer(model, settings, progress=self.progress)

    def width(self, settings: Settings) -> int:
        """The number of embedding columns held here."""
        return settings.embedding_dim

    def whole(self, columns: Tensor, settings: Settings) -> Tensor:
        """All columns of a table, given those held here."""
        return columns

    def recommend(
        self, ranker: Ranker, src_index: Tensor, k: int, progress: bool = False
    ) -> tuple[Tensor, Tensor]:
        return ranker.recommend(src_index, k=k, progress=progress)

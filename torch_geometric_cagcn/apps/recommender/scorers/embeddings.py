"""Scores from the embeddings of a trained :class:`CAGCN`."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.cells import Cells
from torch_geometric_cagcn.apps.recommender.ops.request_cir import cir_for_new_node
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Cost,
    Degrees,
    Lists,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.gates import (
    gate_among,
    gate_factors,
    gate_weights,
    saved_gate,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import (
    InnerProducts,
    apply_popularity,
    unit_scale,
)
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.scorers import EmbeddingConfig
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS, GateNetwork
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.fusion import fuse
from torch_geometric_cagcn.ops.layer_sum import LayerSum
from torch_geometric_cagcn.ops.spmm import Matrix

_TRAINING_TABLES = 7  # Weights, best weights, Adam's two moments, and a step's buffers.


@dataclass(frozen=True, eq=False)
class EmbeddingScorer(InnerProducts):
    """A user's embedding is their own row's share, plus the sum over their items of
    ``history_weight`` times ``item_message``. A new user has only the sum.
    """

    item_message: Tensor
    history_weight: Tensor  # One for each entry of `pairs`.
    table: Tensor | None  # What was trained. Files before format 3 lack it.
    pairs: Csr
    config: EmbeddingConfig
    gate: GateNetwork | None = None  # A new user's own edges get no factor from it.
    cells: Cells | None = None  # Under a bound, of a large catalogue.

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        edges, width = degrees.num_edges, settings.embedding_dim
        nodes = degrees.num_users + degrees.num_items
        product = (4 * edges * settings.num_layers + 40 * nodes) / 10
        if settings.loss == "bpr":
            epoch = product * edges / settings.batch_size
        else:
            logits = degrees.num_users * settings.num_negatives / 16
            epoch = product * settings.steps_per_epoch + logits
        return Cost(
            fit_steps=epoch * width * (settings.stop_epoch or settings.epochs),
            steps_per_user=degrees.num_items * (1 + width / 64),
            memory=4 * nodes * width * (2 + _TRAINING_TABLES / degrees.num_ranks),
            memory_cure=f"lower {argument('embedding_dim')}",
        )

    @classmethod
    def fit(cls, graph: Graph, config: EmbeddingConfig, weights: Weights) -> Self:
        pairs, cluster, width = graph.pairs, graph.cluster, config.embedding_dim
        own = weights["table"][:, cluster.columns(width)].contiguous()
        matrix = graph.fused(config, config.gamma, config.fusion)
        if gate := gate_among(weights, config.gate):
            factors = gate_factors(gate, config.gate, Edges(pairs))
            matrix = _gated(matrix, factors, pairs)
        alpha = [1 / (config.num_layers + 1)] * (config.num_layers + 1)
        # One layer short of the end, an item holds all that it passes to its users.
        message = LayerSum(matrix, alpha[1:] or [0.0], own).forward(own)
        final = matrix.matmul(message, base=own, base_scale=alpha[0])
        users, items = cluster.all_columns(final, width).split(graph.log.size)
        message = cluster.all_columns(message[pairs.num_rows :].clone(), width)
        scale = apply_popularity(users, items, pairs, config.popularity)
        weight = scale.repeat_interleave(pairs.degree)
        weight.mul_(matrix.value[: len(pairs.col)])
        cells = Cells.of(items) if config.num_neighbors else None
        parts = message, weight, weights["table"], pairs, config, gate, cells
        return cls(users, items, *parts)

    @classmethod
    def from_state(
        cls, graph: Graph, config: EmbeddingConfig, state: SavedState
    ) -> Self:
        num_users, num_items = graph.log.size
        width = config.embedding_dim
        table = None
        if "table" in state:
            table = state.floats("table", num_users + num_items, width)
        items = state.floats("items", num_items, width)
        cells = None
        if "cells" in state:
            count = len(state.take("cell_ptr", torch.int64, None)) - 1
            ptr = state.pointers("cell_ptr", max(count, 1), least=1).to(graph.device)
            cells = Cells(items, state.indices("cells", num_items, int(ptr[-1])), ptr)
        return cls(
            state.floats("users", num_users, width),
            items,
            state.floats("item_message", num_items, width),
            state.floats("history_weight", len(graph.pairs.col)),
            table,
            graph.pairs,
            config,
            saved_gate(state, config.gate),
            cells,
        )

    def state_dict(self) -> Weights:
        state = super().state_dict()
        state["item_message"] = self.item_message
        state["history_weight"] = self.history_weight
        if self.table is not None:
            state["table"] = self.table
        if self.cells is not None:
            state["cells"], state["cell_ptr"] = self.cells.order, self.cells.ptr
        return state | gate_weights(self.gate)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        if self.cells is None or items is not None:
            return super().top_k(users, k, hidden, items)
        return self.cells.top(self.user_vectors(users), k, hidden)

    def user_vectors(self, users: Users) -> Tensor:
        vectors = super().user_vectors(users)
        if not users.is_stored.all():
            new = (~users.is_stored).nonzero()[:, 0]
            vectors[new] = self._fold_in(users.history.select(new)[0])[0]
        return vectors

    def contributions(self, user: Users, item: int) -> Tensor:
        if user.is_stored:
            weight = self.history_weight[self.pairs.select(user.row)[1]]
        else:
            weight = self._fold_in(user.history)[1]
        return weight * (self.item_message[user.history.col] @ self.item_table[item])

    def _fold_in(self, history: Csr) -> tuple[Tensor, Tensor]:
        """New users' embeddings, and the weights of their items in them."""
        config, by_item, user = self.config, self.pairs.transposed[0], history.row
        phi = self.item_message.new_ones(len(history.col))
        if config.gamma and config.metric != "uniform":
            options = (config.L, config.metric, config.beta)
            sizes = history.degree.tolist()
            each_user = zip(
                history.col.long().split(sizes), phi.split(sizes), strict=True
            )
            for items, own_phi in each_user:
                own_phi.copy_(cir_for_new_node(by_item, items, *options))
        size = by_item.num_rows, history.num_rows
        degree = by_item.degree.clamp(min=1)
        edges = history.col, user
        weight = fuse(edges, phi, None, size, config.gamma, config.fusion, degree)
        vectors = Matrix(history, weight).matmul(self.item_message)
        if config.popularity is None:
            return vectors, weight
        scale = unit_scale(vectors)
        return vectors * scale[:, None], weight * scale[user]


def _gated(matrix: Matrix, factors: Tensor, pairs: Csr) -> Matrix:
    """``matrix`` has the users' rows, and then the items'."""
    by_row = factors[:, INTO_USERS], factors[pairs.transposed[1], INTO_ITEMS]
    return Matrix(matrix.pattern, matrix.value * torch.cat(by_row))


SCORER = EmbeddingScorer

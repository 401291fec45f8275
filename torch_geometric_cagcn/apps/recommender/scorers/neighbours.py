"""The base of the scorers that use sparse item-item matrices."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.nearest_rows import nearest_sparse_rows
from torch_geometric_cagcn.apps.neighbors.sparse_products import (
    dense_product,
    product_at,
    top_of_product,
)
from torch_geometric_cagcn.apps.recommender.scorers.base import (
    Cost,
    Degrees,
    Lists,
    ShortlistScorer,
    Weights,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.saved_state import SavedState, matrix_state
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import sum_by
from torch_geometric_cagcn.ops.spmm import Matrix

_MAX_WIDTH, _MIN_WIDTH, _MAX_ENTRIES = 100, 20, 10**7


def table_width(num_items: int) -> int:
    """How many neighbours each item keeps: fewer in a large catalogue."""
    return min(max(_MAX_ENTRIES // num_items, _MIN_WIDTH), _MAX_WIDTH)


def table_cost(count: int, degrees: Degrees) -> Cost:
    """The cost of ``count`` item-item matrices."""
    width = table_width(degrees.num_items)
    entries = count * width * degrees.num_items
    steps = count * width * degrees.num_edges / degrees.num_users + degrees.num_items
    return Cost(20 * entries, steps, 16 * entries + 60 * degrees.num_edges)


def cooccurrence(pairs: Csr) -> Matrix:
    """Each item's nearest items, by the cosine of their sets of users."""
    by_item = pairs.transposed[0]
    value = by_item.degree.float().rsqrt().repeat_interleave(by_item.degree)
    return nearest_sparse_rows(Matrix(by_item, value), table_width(pairs.num_cols))


@dataclass(frozen=True, eq=False)
class NeighbourScorer(ShortlistScorer):
    """Multiplies the users' histories by the item-item matrix ``scoring``. Each of
    ``tables``, whose names are ``TABLES``, gives features to the second stage.
    """

    tables: dict[str, Matrix]
    scoring: Matrix

    TABLES: ClassVar[tuple[str, ...]]

    @classmethod
    def cost(cls, degrees: Degrees, settings: Settings) -> Cost:
        return table_cost(len(cls.TABLES), degrees)

    @classmethod
    def saved_tables(cls, graph: Graph, state: SavedState) -> dict[str, Matrix]:
        size = graph.pairs.num_cols
        return {name: state.matrix(name, size, size) for name in cls.TABLES}

    def state_dict(self) -> Weights:
        parts = (matrix_state(name, table) for name, table in self.tables.items())
        return {name: tensor for part in parts for name, tensor in part.items()}

    def scores(self, users: Users, out: Tensor) -> Tensor:
        return dense_product(self._histories(users), self.scoring, out)

    def top_k(
        self, users: Users, k: int, hidden: Csr | None, items: Tensor | None
    ) -> Lists:
        return top_of_product(self._histories(users), self.scoring, k, hidden, items)

    def scores_at(self, users: Users, items: Tensor) -> Tensor:
        return product_at(self._histories(users), self.scoring, items)

    def contributions(self, user: Users, item: int) -> Tensor:
        history = self._histories(user)
        rows = self.scoring.select(history.pattern.col.long())
        at_item = rows.value * (rows.pattern.col == item)
        parts = sum_by(rows.pattern.row, at_item, len(history.value))
        return history.value * parts

    def weights(self, users: Users) -> Tensor:
        """The weight of each item in the histories."""
        return users.weighted(self.scoring.value.new_ones(len(users.history.col)))

    def _histories(self, users: Users) -> Matrix:
        return Matrix(users.history, self.weights(users))

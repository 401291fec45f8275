"""What each scorer costs, estimated from the graph's degrees."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import torch

from torch_geometric_cagcn.apps.recommender.scorers import graph
from torch_geometric_cagcn.apps.recommender.scorers.neighbours import table_width
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.ops.csr import Csr

_TRAINING_TABLES = 7  # Weights, best weights, Adam's two moments, and a step's buffers.


class Degrees:
    """The sizes of a graph."""

    def __init__(self, pairs: Csr, num_ranks: int = 1) -> None:
        self.num_users, self.num_items = pairs.num_rows, pairs.num_cols
        self.num_edges, self.num_ranks = len(pairs.col), num_ranks
        self.is_large = self.num_edges > graph.MANY_EDGES
        self._pairs, self._users = pairs, pairs.degree.double()
        self._items = pairs.col.bincount(minlength=pairs.num_cols).double()

    @cached_property
    def two_step_paths(self) -> float:
        return float(self._users.square().sum() + self._items.square().sum())

    @cached_property
    def three_step_paths(self) -> float:
        """From every user, each of whom crosses an edge once at most."""
        user, item = self._pairs.row, self._pairs.col
        per_item = torch.zeros_like(self._items).index_add_(0, item, self._users[user])
        per_user = torch.zeros_like(self._users).index_add_(0, user, per_item[item])
        return float(per_user.clamp(max=self.num_edges).sum())


@dataclass(frozen=True)
class Cost:
    """A step is about a nanosecond on a laptop."""

    fit_steps: float = 0.0
    steps_per_user: float = 0.0
    memory: float = 0.0  # In bytes, at the peak.
    memory_cure: str = ""


def cost_of(scorer: str, degrees: Degrees, settings: Settings) -> Cost:
    if scorer in _COSTS:
        return _COSTS[scorer](degrees, settings)
    return Cost(steps_per_user=degrees.num_items)


def _ease(degrees: Degrees, settings: Settings) -> Cost:
    size = min(degrees.num_users, degrees.num_items)
    steps = size * min(degrees.num_edges / degrees.num_users, size) / 8
    if size < degrees.num_items:
        steps = (size**2 + 4 * degrees.num_edges) / 16
    cure = "choose a preset other than 'ease'"
    return Cost(size**3 / 60, steps + degrees.num_items, 16 * size**2, cure)


def _paths(degrees: Degrees, settings: Settings) -> Cost:
    if count := settings.num_neighbors:
        steps = count * degrees.num_edges / degrees.num_users
        return Cost(degrees.two_step_paths, steps, 20 * count * degrees.num_items)
    steps = degrees.three_step_paths / degrees.num_users + degrees.num_items
    if settings.path_sharpen:  # It crosses all edges twice, but for many users at once.
        steps += degrees.num_edges / 2
    return Cost(steps_per_user=steps)


def _embeddings(degrees: Degrees, settings: Settings) -> Cost:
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


def _tables(count: int, degrees: Degrees, settings: Settings) -> Cost:
    width = table_width(degrees.num_items)
    entries = count * width * degrees.num_items
    steps = count * width * degrees.num_edges / degrees.num_users + degrees.num_items
    return Cost(20 * entries, steps, 16 * entries + 60 * degrees.num_edges)


_COSTS: dict[str, Callable[[Degrees, Settings], Cost]] = {
    "dislikes": partial(_tables, 1),
    "content": partial(_tables, 3),
    "order": partial(_tables, 3),
    "ease": _ease,
    "paths": _paths,
    "embeddings": _embeddings,
}

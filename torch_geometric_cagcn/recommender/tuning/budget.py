"""What a run can afford, in time and in memory.

Costs are estimated from the graph's degrees and never from a clock, so the same data
and seed give the same search on any machine.
"""

from dataclasses import replace
from functools import cached_property

import torch

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.scorers import Scorer
from torch_geometric_cagcn.recommender.tuning.memory import memory_limit
from torch_geometric_cagcn.recommender.tuning.settings import Settings

_SEARCH_STEPS = 1.2e11  # For all the training runs of a search.
_TRIAL_STEPS, _MIN_TRIAL_USERS = 1e9, 1500
_FOLD_STEPS, _MAX_FURTHER_FOLDS = 2e10, 4
_LISTS_PER_VALIDATION_USER = 4  # With this many, the ranker needs no further fold.
_JACCARD_STEPS = 2e10
# In bytes, fitted to measured peaks: the libraries, an edge, a list that the second
# stage learns from, and an entry of an audited list.
_BASE_BYTES, _EDGE_BYTES, _EXAMPLE_BYTES, _ENTRY_BYTES = 7.2e8, 40, 12_000, 30
_MAX_EXAMPLES, _MAX_LIST_ENTRIES = 40_000, 4 * 10**7
MANY_EDGES = 5_000_000


class Degrees:
    """The sizes of a graph, from which scorers estimate their costs."""

    def __init__(self, graph: Csr, num_ranks: int = 1) -> None:
        self.num_users, self.num_items = graph.num_rows, graph.num_cols
        self.num_edges, self.num_ranks = len(graph.col), num_ranks
        self.is_large = self.num_edges > MANY_EDGES
        self._graph, self._users = graph, graph.degree.double()
        self._items = graph.col.bincount(minlength=graph.num_cols).double()

    @cached_property
    def two_step_paths(self) -> float:
        return float(self._users.square().sum() + self._items.square().sum())

    @cached_property
    def three_step_paths(self) -> float:
        """From every user, each of whom crosses an edge once at most."""
        user, item = self._graph.row, self._graph.col
        per_item = torch.zeros_like(self._items).index_add_(0, item, self._users[user])
        per_user = torch.zeros_like(self._users).index_add_(0, user, per_item[item])
        return float(per_user.clamp(max=self.num_edges).sum())


def is_cir_cheap(degrees: Degrees, settings: Settings) -> bool:
    """Whether the search may try this metric. One that was asked for is run."""
    is_optional = settings.metric == "jc" and "metric" in settings.tune
    return not is_optional or degrees.two_step_paths <= _JACCARD_STEPS


def affordable_runs(degrees: Degrees, kind: type[Scorer], settings: Settings) -> int:
    """How many sets of weights a search may train."""
    steps = kind.cost(degrees, settings).fit_steps
    # Further folds for a second stage pay better than further trials.
    allowed = _SEARCH_STEPS / 4 if settings.rerank else _SEARCH_STEPS
    return max(int(allowed / max(steps, 1)), 1)


def trial_users(degrees: Degrees, settings: Settings) -> int:
    """How many users score a trial. Before a second stage, a rough choice will do."""
    if not settings.rerank:
        return settings.max_val_users
    kinds = settings.possible_scorers()
    steps = sum(kind.cost(degrees, settings).steps_per_user for kind in kinds)
    affordable = max(int(_TRIAL_STEPS / steps), _MIN_TRIAL_USERS)
    return min(affordable, settings.max_val_users)


def further_folds(fold: Fold, kinds: list[type[Scorer]], settings: Settings) -> int:
    """How many first stages to fit, beside that of ``fold``, to teach the second."""
    degrees, users = Degrees(fold.past.pairs), len(fold.scored_users(settings.repeats))
    costs = [kind.cost(degrees, settings) for kind in kinds]
    steps = sum(c.fit_steps + c.steps_per_user * degrees.num_users for c in costs)
    # One window of time has its own trends, which the ranker must not learn by heart.
    allowed = _FOLD_STEPS * (1 if fold.past.time is None else 3)
    affordable = max(int(allowed / steps), steps < _SEARCH_STEPS)
    wanted = _LISTS_PER_VALIDATION_USER * settings.max_val_users // users
    return min(affordable, wanted, _MAX_FURTHER_FOLDS)


def within_budget(degrees: Degrees, settings: Settings) -> Settings:
    """Leaves out what the search was free to choose, but is too slow here."""
    if not is_cir_cheap(degrees, settings):
        settings = replace(settings, metric="sc")
    for kind in settings.possible_scorers():
        settings = kind.within_budget(degrees, settings)
    return settings


def audit_depth(num_users: int, k: int) -> int:
    """The length of the test lists that an audit gets."""
    return max(min(DEPTH_FACTOR * k, _MAX_LIST_ENTRIES // num_users), k)


def memory_needed(
    degrees: Degrees, settings: Settings, kinds: list[type[Scorer]], is_audited: bool
) -> float:
    """The bytes that a run holds at its peak."""
    needed = _BASE_BYTES + _EDGE_BYTES * degrees.num_edges
    needed += sum(kind.cost(degrees, settings).memory for kind in kinds)
    if settings.rerank:
        examples = degrees.num_users * (1 + _MAX_FURTHER_FOLDS)
        needed += _EXAMPLE_BYTES * min(examples, _MAX_EXAMPLES)
    if is_audited:
        depth = min(audit_depth(degrees.num_users, settings.k), degrees.num_items)
        needed += _ENTRY_BYTES * degrees.num_users * depth
    return needed


def check_memory(
    degrees: Degrees,
    settings: Settings,
    device: torch.device,
    kinds: list[type[Scorer]],
    is_audited: bool = False,
) -> None:
    needed = memory_needed(degrees, settings, kinds, is_audited)
    limit = memory_limit(device)
    if needed > limit:
        cure = max(kinds, key=lambda k: k.cost(degrees, settings).memory).memory_cure
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB, and {limit / 1e9:,.1f} GB "
            f"can be had; {cure and f'{cure}, or '}thin the data with 'k_core'"
        )

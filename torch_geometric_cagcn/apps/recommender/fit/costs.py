"""What a run can afford, in time and in memory.

Costs are estimated from the graph's degrees and never from a clock, so the same data
and seed give the same search on any machine.
"""

import torch

from torch_geometric_cagcn.apps.recommender.fit.memory import memory_limit
from torch_geometric_cagcn.apps.recommender.scorers.base import Degrees
from torch_geometric_cagcn.apps.recommender.scorers.registry import cost_of
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR

SEARCH_STEPS = 1.2e11  # For all the training runs of a search.
JACCARD_STEPS = 2e10
_TRIAL_STEPS, _MIN_TRIAL_USERS = 1e8, 1500
_FOLD_STEPS = 2e10
_ENOUGH_LISTS = 10_000  # For a ranker; further folds make up for what validation lacks.
# In bytes, fitted to measured peaks: the libraries, an edge, a list that the second
# stage learns from, and an entry of an audited list.
_BASE_BYTES, _EDGE_BYTES, _EXAMPLE_BYTES, _ENTRY_BYTES = 7.2e8, 40, 12_000, 30
_MAX_EXAMPLES, _MAX_LIST_ENTRIES = 40_000, 4 * 10**7
_CPU = torch.device("cpu")


def is_cir_cheap(degrees: Degrees, settings: Settings) -> bool:
    """Whether the search may try this metric. One that was asked for is run."""
    is_optional = settings.metric == "jc" and "metric" in settings.tune
    return not is_optional or degrees.two_step_paths <= JACCARD_STEPS


def affordable_runs(degrees: Degrees, scorer: str, settings: Settings) -> int:
    """How many sets of weights a search may train."""
    steps = cost_of(scorer, degrees, settings).fit_steps
    return max(int(SEARCH_STEPS / max(steps, 1)), 1)


def trial_users(degrees: Degrees, settings: Settings) -> int:
    """How many users score a trial. Before a second stage, a rough choice will do."""
    if not settings.rerank:
        return settings.max_val_users
    scorers = settings.possible_scorers()
    steps = sum(cost_of(name, degrees, settings).steps_per_user for name in scorers)
    affordable = max(int(_TRIAL_STEPS / steps), _MIN_TRIAL_USERS)
    return min(affordable, settings.max_val_users)


def extra_folds(splits: Splits, scorers: list[str], settings: Settings) -> int:
    """How many first stages to fit, beside the validated one, to train the second."""
    fold = splits.val
    degrees, users = Degrees(fold.past.pairs), len(fold.scored_users(settings.repeats))
    costs = [cost_of(name, degrees, settings) for name in scorers]
    steps = sum(each.fit_steps + each.steps_per_user * users for each in costs)
    # One window of time has its own trends, which the ranker must not learn by heart.
    allowed = _FOLD_STEPS if fold.past.time is None else 3 * _FOLD_STEPS
    affordable, wanted = int(allowed / steps), _ENOUGH_LISTS // users
    if not splits.test_is_slice:  # No test slice will fine-tune it.
        wanted = 4 * _ENOUGH_LISTS // users
        if steps < SEARCH_STEPS:
            affordable = max(affordable, 1)
    if fold.past.time is None:  # Given enough targets, more draws add little.
        enough = _ENOUGH_LISTS if splits.test_is_slice else 2 * _ENOUGH_LISTS
        wanted = min(wanted, max(enough // len(fold.future.pairs.col), 1))
    return min(affordable, wanted, settings.num_folds)


def progress_weights(splits: Splits, settings: Settings) -> dict[str, float]:
    """Roughly, for the progress bar: what each step of a job takes."""
    steps = {"Choosing settings": 3.0 if settings.rerank else 8.0}
    if settings.gate != "none":
        steps["Fitting the gate"] = 2.0
    if settings.rerank:
        steps["Training the second stage"] = 3.0
    steps["Training on more rows"] = 1.0 if settings.loss == "softmax" else 6.0
    if splits.test is not None:
        steps["Testing"] = 2.0
    if splits.test_is_slice:
        steps["Training on the test rows too"] = 1.0 + steps["Training on more rows"]
    return steps


def audit_depth(num_users: int, k: int) -> int:
    """The length of the test lists that an audit gets."""
    return max(min(DEPTH_FACTOR * k, _MAX_LIST_ENTRIES // num_users), k)


def memory_needed(
    degrees: Degrees,
    settings: Settings,
    scorers: list[str],
    is_audited: bool,
    device: torch.device = _CPU,
) -> dict[torch.device, float]:
    """The bytes that a run holds at its peak, on the host and on its ``device``."""
    needed = dict.fromkeys([_CPU, device], float(_EDGE_BYTES * degrees.num_edges))
    needed[_CPU] += _BASE_BYTES
    needed[device] += sum(cost_of(name, degrees, settings).memory for name in scorers)
    if settings.rerank:
        examples = degrees.num_users * (1 + settings.num_folds)
        needed[device] += _EXAMPLE_BYTES * min(examples, _MAX_EXAMPLES)
    if is_audited:
        depth = min(audit_depth(degrees.num_users, settings.k), degrees.num_items)
        needed[_CPU] += _ENTRY_BYTES * degrees.num_users * depth
    return needed


def check_memory(
    degrees: Degrees,
    settings: Settings,
    device: torch.device,
    scorers: list[str],
    is_audited: bool = False,
) -> None:
    needed = memory_needed(degrees, settings, scorers, is_audited, device)
    for place, size in needed.items():
        if size <= (limit := memory_limit(place)):
            continue
        costs = [cost_of(name, degrees, settings) for name in scorers]
        cure = f"thin the data with {argument('k_core')}"
        of_scorer = max(costs, key=lambda cost: cost.memory).memory_cure
        if of_scorer and place == device:
            cure = f"{of_scorer}, or {cure}"
        where = "" if place == _CPU else f" on {place}"
        raise InputError(
            f"This run needs about {size / 1e9:,.1f} GB{where}, and "
            f"{limit / 1e9:,.1f} GB can be had; {cure}"
        )

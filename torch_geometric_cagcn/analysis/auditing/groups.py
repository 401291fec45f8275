"""Cutting users or items into groups by a number, such as their degree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError, check_choice, check_integer

SCHEMES = ("log", "fixed_width", "equal_users", "equal_interactions")

NEW_USERS = "new"  # The label of their group.

Grouping = str | Sequence[float]


@dataclass(frozen=True)
class Groups:
    """``index`` gives each member's group. Groups ascend, and none is empty."""

    index: np.ndarray
    labels: list[str]


def check_grouping(groups: Grouping, num_groups: int) -> None:
    check_integer("num_groups", num_groups)
    if isinstance(groups, str):
        check_choice("groups", groups, SCHEMES)
        return
    cuts = np.asarray(groups)
    is_numbers = cuts.ndim == 1 and cuts.dtype.kind in "iuf" and np.isfinite(cuts).all()
    if not is_numbers or (cuts[1:] <= cuts[:-1]).any():
        raise InputError(
            f"{argument('groups')} must be one of {', '.join(SCHEMES)}, or the "
            f"ascending values at which groups start (got {groups!r})"
        )


def make_groups(
    values: np.ndarray,
    groups: Grouping,
    num_groups: int,
    interactions: np.ndarray | None = None,
) -> Groups:
    """Equal values share a group, so there may be fewer than ``num_groups``."""
    check_grouping(groups, num_groups)
    distinct, which = np.unique(values, return_inverse=True)
    if not isinstance(groups, str):
        cuts = np.asarray(groups)
    elif groups == "fixed_width":
        cuts = np.linspace(distinct[0], distinct[-1], num_groups, endpoint=False)
    elif groups == "log":
        cuts = _log_cuts(distinct[distinct > 0], num_groups)
    else:
        weights = interactions if groups == "equal_interactions" else None
        cuts = _balanced_cuts(distinct, np.bincount(which, weights), num_groups)

    slot = np.searchsorted(cuts, distinct, side="right")
    _, first, index = np.unique(slot, return_index=True, return_inverse=True)
    last = np.append(first[1:], len(distinct)) - 1
    return Groups(index[which], _labels(distinct[first], distinct[last]))


def is_apart(train_degree: np.ndarray) -> np.ndarray:
    """Marks the new users among test users, unless there are no others.

    No model can know their taste, so they say nothing about how it serves light users.
    """
    is_new = train_degree == 0
    return np.zeros_like(is_new) if is_new.all() else is_new


def with_new_users(known: Groups, is_new: np.ndarray) -> Groups:
    """The groups of the known users, after one for any new users."""
    if not is_new.any():
        return known
    index = np.zeros(len(is_new), int)
    index[~is_new] = known.index + 1
    return Groups(index, [NEW_USERS, *known.labels])


def sample_of(count: int, limit: int) -> np.ndarray:
    """At most ``limit`` rising positions below ``count``; the same on every call."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def _log_cuts(positive: np.ndarray, num_groups: int) -> np.ndarray:
    """Zero lies below the first cut, and so gets a group of its own."""
    if len(positive) == 0:
        return positive
    cuts = np.geomspace(positive[0], positive[-1], num_groups, endpoint=False)
    return cuts * (1 - 1e-12)  # A cut at 8 must not come out as 8.000000000000002.


def _balanced_cuts(distinct: np.ndarray, mass: np.ndarray, count: int) -> np.ndarray:
    """The values whose mass below comes closest to 1/count, 2/count... of the total."""
    below = np.cumsum(mass)[:-1]
    if len(below) == 0:
        return below
    targets = mass.sum() * np.arange(1, count) / count
    return distinct[1 + np.searchsorted((below[:-1] + below[1:]) / 2, targets)]


def _labels(lowest: np.ndarray, highest: np.ndarray) -> list[str]:
    """Each group's range, with as many digits as it takes to tell groups apart."""
    is_whole = lowest.dtype.kind in "iu"
    for style in [","] if is_whole else [f".{digits}g" for digits in range(3, 18)]:
        labels = [
            f"{low:{style}}"
            if low == high
            else f"{low:{style}}\N{EN DASH}{high:{style}}"
            for low, high in zip(lowest, highest, strict=True)
        ]
        if len(set(labels)) == len(labels):
            break
    return labels

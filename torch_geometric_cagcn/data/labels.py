"""Which rows are held out. This serves the folds of a fit and the PyG splits."""

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.pairs import sort_order, starts_run
from torch_geometric_cagcn.errors import InputError, check_integer, check_number

TRAIN, VAL, TEST = np.arange(3, dtype=np.int8)
# "last" holds out a number of each user's last baskets, and "order" a share of them.
KINDS = ("random", "time", "last", "order")


def label_rows(
    users: np.ndarray,
    time: np.ndarray | None,
    kind: str,
    val: float,
    test: float,
    seed: int,
) -> np.ndarray:
    """``TRAIN``, ``VAL`` or ``TEST`` for each row, given its user, in rising order.

    Rows of equal time stay together, and the splits by user leave each a row to train
    on.
    """
    check_sizes(kind, val, test, seed)
    rng = np.random.default_rng(seed)
    if kind == "random":
        degree = np.bincount(users)
        counts = _counts(degree, val, test, rng)
        # Halved, so that rounding the sum never carries it to the next user.
        order = np.argsort(users + rng.random(len(users)) / 2)
        return _hold_out_last(order, degree, *counts)
    if time is None:
        raise InputError(
            "A split by time needs times, as the edge attribute 'time'; name a file's "
            f"column with {argument('time_column')}, or split at random"
        )
    if missing := np.isnan(time).sum():
        raise InputError(
            f"{missing:,} interactions have no time; remove them, or split at random"
        )
    if kind == "time":
        return _by_time(time, val, test)
    return _by_baskets(users, time, kind, val, test, rng)


def check_sizes(kind: str, val: float, test: float, seed: int) -> None:
    check_integer("seed", seed, minimum=0)
    for name, size in ("num_val", val), ("num_test", test):
        if kind == "last":
            check_integer(name, size, minimum=0)
        else:
            check_number(name, size)
    if kind != "last" and val + test >= 1:
        raise InputError(
            f"{argument('num_val')} and 'num_test' are shares, and must add up to "
            f"less than 1 (got {val} and {test})"
        )


def _by_time(time: np.ndarray, val: float, test: float) -> np.ndarray:
    part = np.full(len(time), TRAIN)
    for label, share in (VAL, val + test), (TEST, test):
        last = max(len(time) - round(share * len(time)), 1) - 1
        if len(time):
            part[time > np.partition(time, last)[last]] = label
    for label, share in (VAL, val), (TEST, test):
        if share > 0 and not (part == label).any():
            raise InputError(
                f"The {len(time):,} interactions have too few different times to "
                f"hold out a share of {share}; raise the share, or split at random"
            )
    return part


def _by_baskets(
    users: np.ndarray,
    time: np.ndarray,
    kind: str,
    val: float,
    test: float,
    rng: np.random.Generator,
) -> np.ndarray:
    # Ties do not matter, but without this draw a seed would give another split.
    order = rng.permutation(len(time))
    order = order[np.argsort(time[order], kind="stable")]
    order = order[sort_order(users[order])]
    starts_basket = starts_run(users[order]) | starts_run(time[order])
    num_baskets = np.bincount(users[order][starts_basket])
    counts: tuple = val + test, test
    if kind == "order":
        counts = _counts(num_baskets, val, test, rng)
    if val + test > 0 and num_baskets.max(initial=0) == 1 and not starts_basket.all():
        raise InputError(
            "All of each user's interactions have one time, so none is the last; "
            "split at random, or by the order of the rows"
        )
    baskets = np.arange(num_baskets.sum(), dtype=np.int64)
    part_of_basket = _hold_out_last(baskets, num_baskets, *counts)
    part = np.empty(len(order), dtype=np.int8)
    part[order] = part_of_basket[np.cumsum(starts_basket, dtype=np.int64) - 1]
    return part


def _counts(
    degree: np.ndarray, num_val: float, num_test: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each user's held-out and test items, rounded up or down at random."""
    rounding = rng.random(len(degree))
    held, test = (degree * share + rounding for share in (num_test + num_val, num_test))
    return held.astype(np.int64), test.astype(np.int64)


def _hold_out_last(
    order: np.ndarray,
    degree: np.ndarray,
    num_held: np.ndarray | int,
    num_test: np.ndarray | int,
) -> np.ndarray:
    """Labels the pairs, which ``order`` lists user by user with test items last."""
    held = np.minimum(num_held, np.maximum(degree - 1, 0))
    test = np.minimum(num_test, held)
    runs = np.stack([degree - held, held - test, test], axis=1).ravel()
    part = np.empty(len(order), dtype=np.int8)
    part[order] = np.repeat(np.tile([TRAIN, VAL, TEST], len(degree)), runs)
    return part

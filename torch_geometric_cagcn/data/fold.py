"""Cutting a log into folds: a past to learn from, and a future to score on.

:func:`label_rows` decides which rows are held out, also for the PyG splits.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import is_among, sort_order, starts_run
from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

if TYPE_CHECKING:
    from torch_geometric.data import HeteroData

TRAIN, VAL, TEST = np.arange(3, dtype=np.int8)
# "last" holds out a number of each user's last baskets, and "order" a share of them.
KINDS = ("random", "time", "last", "order")


@dataclass(frozen=True, eq=False)
class Fold:
    """``future`` may have further users and items, after those of ``past``.

    If the fold renumbers them, ``origin`` has each user's and each item's position
    in the log that it was cut from. ``removed`` has the pairs that were taken out of
    the past to make their items cold; they are neither targets nor negatives.
    """

    past: Log
    future: Log
    origin: tuple[Tensor, Tensor] | None = None
    removed: Csr | None = None

    def without_later_nodes(self) -> "Fold":
        """Renumbers the fold, so that its past lacks the later users and items."""
        past, future = self.past, self.future
        present = past.pairs.degree > 0, past.popularity() > 0
        users, items = (each.argsort(descending=True, stable=True) for each in present)
        positions = users.argsort(), items.argsort()
        size = int(present[0].sum()), int(present[1].sum())
        return Fold(
            past.renumbered(*positions, size),
            future.renumbered(*positions, future.size),
            (users, items),
        )

    def of_users(self, users: Tensor) -> "Fold":
        """Keeps only these users' rows in the future."""
        future = self.future
        is_kept = torch.zeros(future.size[0], dtype=torch.bool)
        is_kept[users] = True
        is_kept = future.per_row(is_kept[future.pairs.row])
        return replace(self, future=future.where(is_kept))

    def with_cold_items(self, share: float, seed: int) -> "Fold":
        """Removes random items from the past, so that about a ``share`` of the targets
        have no row there.
        """
        past, targets = self.past, self.future.wanted.pairs.col
        is_cold = past.widened(*self.future.size).popularity()[targets] == 0
        missing = share - float(is_cold.float().mean())
        draws = torch.rand(past.size[1], generator=torch.Generator().manual_seed(seed))
        is_removed = draws[past.pairs.col] < missing
        if not is_removed.any() or is_removed.float().mean() > 3 * share:
            return self
        warm = past.where(past.per_row(~is_removed))
        return replace(self, past=warm, removed=past.pairs.where(is_removed))

    @property
    def past_origin(self) -> tuple[Tensor, Tensor] | None:
        if self.origin is None:
            return None
        num_users, num_items = self.past.size
        return self.origin[0][:num_users], self.origin[1][:num_items]

    @cached_property
    def is_repeat(self) -> Tensor:
        """For each wanted pair of the future, whether it was seen in the past."""
        earlier = Log(self.past.seen).widened(*self.future.size).keys
        return torch.from_numpy(is_among(self.future.wanted.keys, earlier))

    @cached_property
    def has_past(self) -> Tensor:
        """For each user of the future, whether they had a like."""
        return self.past.liked.widened(*self.future.size).pairs.degree > 0

    def targets(self, repeats: bool) -> Csr:
        """The pairs to find: all that are wanted in the future, or only new ones."""
        return self.future.wanted.pairs if repeats else self._new_pairs

    @cached_property
    def _new_pairs(self) -> Csr:
        wanted = self.future.wanted.pairs
        return wanted.where(~self.is_repeat) if self.is_repeat.any() else wanted

    def scored_users(self, repeats: bool) -> Tensor:
        """The users who have a past and a target."""
        return (self.has_past & (self.targets(repeats).degree > 0)).nonzero()[:, 0]

    def to_data(self) -> "HeteroData":
        data = Log(self.past.seen).widened(*self.future.size).to_data()
        data[USER_TO_ITEM].edge_label_index = self.future.wanted.edge_index
        return data


def split_log(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool = False
) -> tuple[Fold, Fold | None]:
    """The validation fold, and the test fold unless its share is 0.

    Pairs are cut by their first time. With ``repeats`` the rows are cut, so that a
    pair can be both seen and held out. With target events, only their rows are cut.
    """
    if log.meaning.targets:
        part = _labels_by_targets(log, kind, val, test, seed, repeats)
    else:
        part = _labels(log, kind, val, test, seed, repeats)
        if not repeats and kind != "random" and log.row_ptr is not None:
            part = _with_later_rows(log, part, by_user=kind != "time")
    is_train, is_val, is_test = (part.eq(int(label)) for label in (TRAIN, VAL, TEST))
    val_fold = Fold(log.where(is_train), log.where(is_val))
    if not test:
        return val_fold, None
    return val_fold, Fold(log.where(~is_test), log.where(is_test))


def split_rows_by_time(
    log: Log, source: Interactions, val: float, test: float
) -> tuple[Fold, Fold | None]:
    """As :func:`split_log` by time, but with shares of the rows of ``source``."""
    assert source.row_time is not None
    times = source.row_time[~np.isnan(source.row_time)]
    end_of_training = percentile(times, max(1 - test - val, 0))
    if not test:
        return _fold_at(log, end_of_training), None
    test_fold = _fold_at(log, percentile(times, 1 - test))
    return _fold_at(test_fold.past, end_of_training), test_fold


def latest_share(log: Log, share: float) -> Fold:
    """The fold whose future is that share of the rows."""
    assert log.time is not None
    return _fold_at(log, percentile(log.time.numpy(), 1 - share))


def percentile(times: np.ndarray, share: float) -> float:
    """The ``share`` quantile, rounded up to one of the times."""
    return float(np.quantile(times, round(share, 12), method="inverted_cdf"))


def _labels(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool
) -> Tensor:
    """Each row's label."""
    users, time = log.pairs.row, log.time
    if repeats:
        users = log.per_row(users)
    elif time is not None:
        time = log.first_time
    if kind == "last":
        val, test = int(val > 0), int(test > 0)
    times = None if time is None else time.numpy()
    part = torch.from_numpy(label_rows(users.numpy(), times, kind, val, test, seed))
    return part if repeats else log.per_row(part)


def _labels_by_targets(
    log: Log, kind: str, val: float, test: float, seed: int, repeats: bool
) -> Tensor:
    is_target = log.is_target_row
    part = torch.full((log.num_rows,), int(TRAIN), dtype=torch.int8)
    own = _labels(log.where(is_target), kind, val, test, seed, repeats)
    part[is_target] = own.to(part)
    if kind != "random":
        return _with_later_rows(log, part, by_user=kind != "time")
    # Without an order, any other event of a pair may have followed from its target.
    of_pair = log.per_row(log.per_pair(part.float(), "max")).to(part)
    return part.where(is_target, of_pair)


def _fold_at(log: Log, time: float) -> Fold:
    """Rows at ``time`` itself belong to the past."""
    assert log.time is not None
    return Fold(log.where(log.time <= time), log.where(log.time > time))


def _with_later_rows(log: Log, part: Tensor, by_user: bool) -> Tensor:
    """Moves the rows that were not cut, such as those that repeat an early pair, to the
    part in whose time they fall.
    """
    if log.time is None:
        return part
    # A split of the whole log is handled as if all rows were those of user 0.
    users = log.per_row(log.pairs.row)
    owner = users if by_user else torch.zeros_like(users)
    moved = part.clone()
    for label in VAL, TEST:
        is_in = part == label
        start = log.time.new_full((log.size[0],), torch.inf)
        start.scatter_reduce_(0, owner[is_in], log.time[is_in], "amin")
        moved[log.time >= start[owner]] = int(label)
    return moved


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

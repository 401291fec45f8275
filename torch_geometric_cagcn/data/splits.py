"""Transforms that hold out interactions for validation and test."""

import numpy as np

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.pairs import sort_order, starts_run
from torch_geometric_cagcn.data.split_base import TEST, TRAIN, VAL, Pairs, Split
from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.relations import EdgeType


class RandomUserSplit(Split):
    r"""Holds out a random share of each user's items, and returns
    :obj:`(train, val, test)` as :class:`~torch_geometric.transforms.RandomLinkSplit`
    does. Counts are rounded up or down at random, so that light users are held out
    in proportion too. Every user keeps a training edge.

    Args:
        num_val (float, optional): The share for validation. (default: :obj:`0.1`)
        num_test (float, optional): The share for test. (default: :obj:`0.2`)
        seed (int, optional): Decides the split. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        num_val: float = 0.1,
        num_test: float = 0.2,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        _check_shares(num_val, num_test)
        check_integer("seed", seed, minimum=0)
        self.num_val, self.num_test = num_val, num_test
        self.seed, self.edge_type = seed, edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        """:meta private:"""
        rng = np.random.default_rng(self.seed)
        users = pairs.users
        degree = np.bincount(users)
        num_held, num_test = _counts(degree, self.num_val, self.num_test, rng)
        # Halved, so that rounding the sum never carries it to the next user.
        order = np.argsort(users + rng.random(len(users)) / 2)
        return pairs, _hold_out_last(order, degree, num_held, num_test)


class TemporalSplit(Split):
    r"""Holds out the latest interactions of the whole graph, by the edge attribute
    :obj:`time`. Edges of equal time stay together, on the earlier side of a cut.

    Args:
        num_val (float, optional): The share for validation. (default: :obj:`0.1`)
        num_test (float, optional): The share for test. (default: :obj:`0.2`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        num_val: float = 0.1,
        num_test: float = 0.2,
        edge_type: EdgeType | None = None,
    ) -> None:
        _check_shares(num_val, num_test)
        self.num_val, self.num_test, self.edge_type = num_val, num_test, edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        """:meta private:"""
        time = _required_time(pairs)
        part = np.full(len(time), TRAIN)
        for label, share in (VAL, self.num_val + self.num_test), (TEST, self.num_test):
            last = max(len(time) - round(share * len(time)), 1) - 1
            if len(time):
                part[time > np.partition(time, last)[last]] = label
        for label, share in (VAL, self.num_val), (TEST, self.num_test):
            if share > 0 and not (part == label).any():
                raise InputError(
                    f"The {len(time):,} interactions have too few different times to "
                    f"hold out a share of {share}; raise the share, or split at random"
                )
        return pairs, part


class LeaveLastOutSplit(Split):
    r"""Holds out each user's latest interactions, by the edge attribute :obj:`time`.
    A user's edges of equal time are one basket, which is never cut in two. A user
    with few baskets fills training first, with one basket, and then test.

    Args:
        num_val (int or float, optional): Validation baskets for each user or, as a
            float, their share. (default: :obj:`1`)
        num_test (int or float, optional): The same for test. (default: :obj:`1`)
        seed (int, optional): Rounds shares up or down. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        num_val: float = 1,
        num_test: float = 1,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        if _are_shares(num_val, num_test):
            _check_shares(num_val, num_test)
        else:
            check_integer("num_val", num_val, minimum=0)
            check_integer("num_test", num_test, minimum=0)
        check_integer("seed", seed, minimum=0)
        self.num_val, self.num_test = num_val, num_test
        self.seed, self.edge_type = seed, edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        """:meta private:"""
        time, users = _required_time(pairs), pairs.users
        rng = np.random.default_rng(self.seed)
        # Ties do not matter, but without this draw a seed would give another split.
        order = rng.permutation(len(time))
        order = order[np.argsort(time[order], kind="stable")]
        order = order[sort_order(users[order])]
        starts_basket = starts_run(users[order]) | starts_run(time[order])
        num_baskets = np.bincount(users[order][starts_basket])
        counts: tuple = self.num_val + self.num_test, self.num_test
        if _are_shares(self.num_val, self.num_test):
            counts = _counts(num_baskets, self.num_val, self.num_test, rng)
        is_wanted = self.num_val + self.num_test > 0
        if is_wanted and num_baskets.max(initial=0) == 1 and not starts_basket.all():
            raise InputError(
                "All of each user's interactions have one time, so none is the last; "
                "split at random, or by the order of the rows"
            )
        baskets = np.arange(num_baskets.sum(), dtype=np.int64)
        part_of_basket = _hold_out_last(baskets, num_baskets, *counts)
        part = np.empty(len(order), dtype=np.int8)
        part[order] = part_of_basket[np.cumsum(starts_basket, dtype=np.int64) - 1]
        return pairs, part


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


def _are_shares(num_val: float, num_test: float) -> bool:
    return isinstance(num_val, float) or isinstance(num_test, float)


def _check_shares(num_val: float, num_test: float) -> None:
    check_number("num_val", num_val)
    check_number("num_test", num_test)
    if num_val + num_test >= 1:
        raise InputError(
            f"{argument('num_val')} and 'num_test' are shares, and must add up to "
            f"less than 1 (got {num_val} and {num_test})"
        )


def _required_time(pairs: Pairs) -> np.ndarray:
    if pairs.time is None:
        raise InputError(
            "A split by time needs the edge attribute 'time'; name the file's column "
            f"with {argument('time_column')}, or split at random"
        )
    if missing := np.isnan(pairs.time).sum():
        raise InputError(
            f"{missing:,} interactions have no time; remove them, or split at random"
        )
    return pairs.time

"""Transforms that hold out interactions for validation and test."""

import hashlib

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.data.pairs import (
    distinct,
    distinct_with_time,
    is_among,
    sort_order,
)
from torch_geometric_cagcn.data.split_base import (
    TEST,
    TRAIN,
    VAL,
    Pairs,
    Split,
    checked_keys,
)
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
        rng, users = np.random.default_rng(self.seed), pairs.users
        degree = np.bincount(users)
        rounding = rng.random(len(degree))
        num_test = (degree * self.num_test + rounding).astype(int)
        num_held = (degree * (self.num_test + self.num_val) + rounding).astype(int)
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
    A user with few items fills training first, with one edge, and then test.

    Args:
        num_val (int, optional): Validation items for each user. (default: :obj:`1`)
        num_test (int, optional): Test items for each user. (default: :obj:`1`)
        seed (int, optional): Orders edges of equal time. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        num_val: int = 1,
        num_test: int = 1,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        for name, value in ("num_val", num_val), ("num_test", num_test), ("seed", seed):
            check_integer(name, value, minimum=0)
        self.num_val, self.num_test = num_val, num_test
        self.seed, self.edge_type = seed, edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        time, users = _required_time(pairs), pairs.users
        order = np.random.default_rng(self.seed).permutation(len(time))
        order = order[np.argsort(time[order], kind="stable")]
        order = order[sort_order(users[order])]
        num_held = self.num_val + self.num_test
        return pairs, _hold_out_last(order, np.bincount(users), num_held, self.num_test)


class GivenSplit(Split):
    r"""Holds out the given pairs. The graph need not contain them; those that it
    does contain are removed from it. A pair given twice goes to test.

    Args:
        test_edge_index (torch.Tensor): The test pairs.
        val_edge_index (torch.Tensor, optional): The validation pairs.
            (default: :obj:`None`)
        num_val (float, optional): Without :obj:`val_edge_index`, the share of each
            user's other items to draw for validation. (default: :obj:`0.0`)
        seed (int, optional): Decides that draw. (default: :obj:`0`)
        edge_type (tuple, optional): The relation from users to items, if the graph
            has several. (default: :obj:`None`)
    """

    def __init__(
        self,
        test_edge_index: Tensor | np.ndarray,
        val_edge_index: Tensor | np.ndarray | None = None,
        num_val: float = 0.0,
        seed: int = 0,
        edge_type: EdgeType | None = None,
    ) -> None:
        if val_edge_index is not None and num_val:
            raise InputError("Pass either 'val_edge_index' or 'num_val', not both")
        if val_edge_index is None:
            val_edge_index = torch.empty(2, 0, dtype=torch.long)
        self.test_edge_index = torch.as_tensor(test_edge_index)
        self.val_edge_index = torch.as_tensor(val_edge_index)
        self.draw = RandomUserSplit(num_val, 0.0, seed)
        self.edge_type = edge_type

    def divide(self, pairs: Pairs) -> tuple[Pairs, np.ndarray]:
        size = pairs.num_users, pairs.num_items
        test = distinct(checked_keys("test_edge_index", self.test_edge_index, *size))
        val = distinct(checked_keys("val_edge_index", self.val_edge_index, *size))
        keys, time = np.concatenate([pairs.keys, val, test]), pairs.time
        if time is not None:  # Pairs from outside the graph count as its latest.
            latest = np.nanmax(time, initial=0)
            time = np.pad(time, (0, len(val) + len(test)), constant_values=latest)
        pairs = Pairs(*distinct_with_time(keys, time), *size)

        part = np.where(is_among(pairs.keys, val), VAL, TRAIN)
        part[is_among(pairs.keys, test)] = TEST
        if self.draw.num_val:
            rest = part == TRAIN
            part[rest] = self.draw.divide(pairs.select(rest))[1]
        return pairs, part

    def __repr__(self) -> str:
        # PyG compares this text to notice that a cached `pre_transform` is stale.
        given = self.test_edge_index, self.val_edge_index
        digest = hashlib.sha256(b"|".join(e.cpu().numpy().tobytes() for e in given))
        return (
            f"GivenSplit(pairs={digest.hexdigest()[:8]}, "
            f"num_val={self.draw.num_val}, seed={self.draw.seed})"
        )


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


def _check_shares(num_val: float, num_test: float) -> None:
    check_number("num_val", num_val)
    check_number("num_test", num_test)
    if num_val + num_test >= 1:
        raise InputError(
            "'num_val' and 'num_test' are shares, and must add up to less than 1 "
            f"(got {num_val} and {num_test})"
        )


def _required_time(pairs: Pairs) -> np.ndarray:
    if pairs.time is None:
        raise InputError(
            "A split by time needs the edge attribute 'time'; name the file's column "
            "with --time-column, or split at random"
        )
    if missing := np.isnan(pairs.time).sum():
        raise InputError(
            f"{missing:,} interactions have no time; remove them, or split at random"
        )
    return pairs.time

"""The training and test data that each seed of a comparison gets."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torch_geometric_cagcn.analysis.auditing.leaks import is_same_row
from torch_geometric_cagcn.analysis.auditing.sources import NamedSplit, paths_among
from torch_geometric_cagcn.data import (
    Interactions,
    LeaveLastOutSplit,
    RandomUserSplit,
    TemporalSplit,
    align,
    read_with_held_out,
)
from torch_geometric_cagcn.data.interactions import from_rows
from torch_geometric_cagcn.data.learned_rows import without_learned_rows
from torch_geometric_cagcn.data.pairs import (
    distinct,
    is_among,
    pair_keys,
    to_edge_index,
)
from torch_geometric_cagcn.data.split_base import TEST, Pairs, Split
from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.metrics.truth import Truth
from torch_geometric_cagcn.relations import USER_TO_ITEM

SPLITS = ("random", "time", "last", "order")


class SeedSplits:
    def __init__(
        self,
        interactions: Any,
        test: Any,
        test_size: float,
        split: str,
        repeats: bool,
        progress: bool,
        reading: dict[str, Any],
    ) -> None:
        check_choice("split", split, SPLITS)
        check_number("test_size", test_size, positive=test is None)
        if test_size >= 1:
            raise InputError(f"'test_size' must be a share below 1 (got {test_size})")
        self.paths = paths_among(interactions, test)
        self._data, self._test = read_with_held_out(
            interactions, test, **reading, in_order=split == "order", progress=progress
        )
        self.reading = {"train": self._data.summary}
        if self._test is not None:
            self.reading["test"] = self._test.summary
            self._data, self._test = align(self._data, self._test)
            if repeats:
                self._test = without_learned_rows(self._data, self._test)
        self._split, self._test_size = split, float(test_size)
        self._repeats = repeats

    def named(self, seed: int) -> tuple[Interactions, NamedSplit]:
        """What a model may learn from, and what it is scored against."""
        train, test = self._data, self._test
        if test is None:
            train, held_out = self._hold_out(seed)
        else:
            held_out = test.edge_index
        has_history = np.bincount(train.edge_index[0], minlength=train.num_users) > 0
        labelled, graph = train.to_data(), train.to_data()
        held_out = held_out[:, has_history[held_out[0]]]
        labelled[USER_TO_ITEM].edge_label_index = torch.from_numpy(held_out)
        truth = Truth(labelled, exclude_seen=not self._repeats)
        return train, NamedSplit(truth, train.user_ids, train.item_ids, graph)

    def digest(self) -> int:
        crc = 0
        for part in filter(None, (self._data, self._test)):
            rows = (part.count, part.row_edge, part.row_time) if self._repeats else ()
            for array in part.edge_index, part.time, *rows:
                crc = zlib.crc32(b"" if array is None else array.tobytes(), crc)
        return crc

    def _hold_out(self, seed: int) -> tuple[Interactions, np.ndarray]:
        data, share = self._data, self._test_size
        transform: Split = {
            "random": RandomUserSplit(0.0, share, seed),
            "time": TemporalSplit(0.0, share),
            "last": LeaveLastOutSplit(0, 1, seed),
            "order": LeaveLastOutSplit(0.0, share, seed),
        }[self._split]
        if self._repeats:
            return _hold_out_rows(data, transform)
        held_out = transform(data.to_data())[2][USER_TO_ITEM].edge_label_index.numpy()
        keys, test_keys = (
            pair_keys(users, items, data.num_items)
            for users, items in (data.edge_index, held_out)
        )
        is_kept = ~is_among(keys, np.sort(test_keys))
        # Only first times: a pair's later rows may lie in the test period.
        train = Interactions(
            data.user_ids,
            data.item_ids,
            np.ascontiguousarray(data.edge_index[:, is_kept]),
            None if data.time is None else data.time[is_kept],
            is_row_order=data.is_row_order,
        )
        return train, held_out


def _hold_out_rows(
    data: Interactions, transform: Split
) -> tuple[Interactions, np.ndarray]:
    """Cuts rows and not pairs, so that a pair can be both seen and held out."""
    time: np.ndarray | None
    if data.row_edge is not None and data.row_time is not None:
        order = np.lexsort((data.row_time, data.row_edge))
        edge, time = data.row_edge[order], data.row_time[order]
    else:
        edge = np.arange(data.num_edges).repeat(1 if data.count is None else data.count)
        time = None if data.time is None else data.time[edge]
    users, items = data.edge_index[:, edge]
    rows = Pairs(
        pair_keys(users, items, data.num_items), time, data.num_users, data.num_items
    )
    is_test = transform.divide(rows)[1] == TEST
    past = rows.select(~is_test)
    train = from_rows(data.user_ids, data.item_ids, past.keys, past.time)
    if time is not None and past.time is not None:  # A file may have a row twice.
        is_test &= ~is_same_row(rows.keys, time, past.keys, past.time)
    held_out = to_edge_index(distinct(rows.keys[is_test]), data.num_items)
    return replace(train, is_row_order=data.is_row_order), held_out

"""The training and test data that each seed of a comparison gets."""

import zlib
from typing import Any

import numpy as np
import torch

from torch_geometric_cagcn.analysis.sources import NamedSplit, paths_among
from torch_geometric_cagcn.data import (
    Interactions,
    LeaveLastOutSplit,
    RandomUserSplit,
    TemporalSplit,
    align,
    read_with_held_out,
)
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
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
        self._split, self._test_size = split, float(test_size)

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
        return train, NamedSplit(Truth(labelled), train.user_ids, train.item_ids, graph)

    def digest(self) -> int:
        crc = 0
        for part in filter(None, (self._data, self._test)):
            for array in part.edge_index, part.time:
                crc = zlib.crc32(b"" if array is None else array.tobytes(), crc)
        return crc

    def _hold_out(self, seed: int) -> tuple[Interactions, np.ndarray]:
        data, share = self._data, self._test_size
        transform = {
            "random": RandomUserSplit(0.0, share, seed),
            "time": TemporalSplit(0.0, share),
            "last": LeaveLastOutSplit(0, 1, seed),
            "order": LeaveLastOutSplit(0.0, share, seed),
        }[self._split]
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

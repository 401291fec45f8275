"""The training and test data that each seed of a comparison gets."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data import Interactions, align, splitting
from torch_geometric_cagcn.data.interactions import from_rows
from torch_geometric_cagcn.data.learned_rows import without_learned_rows
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.log_reading import log_of
from torch_geometric_cagcn.data.understanding import taken_alike
from torch_geometric_cagcn.relations import USER_TO_ITEM


@dataclass(frozen=True)
class SeedSplit:
    """What a model may learn from, and the pairs that it is scored on."""

    train: Interactions
    test_pairs: np.ndarray  # Only those of users who have training pairs.
    num_new_users: int  # The test users who have none.

    def to_data(self) -> HeteroData:
        """The training graph, with the test pairs as its labels."""
        data = self.train.to_data()
        data[USER_TO_ITEM].edge_label_index = torch.from_numpy(self.test_pairs)
        return data


def aligned(
    train: Interactions, test: Interactions | None, repeats: bool = False
) -> tuple[Interactions, Interactions | None]:
    """Both in the same ids. With ``repeats``, the test loses the rows of ``train``."""
    train = taken_alike(train)
    if test is None:
        return train, None
    train, test = align(train, taken_alike(test))
    return train, without_learned_rows(train, test) if repeats else test


def split_of_seed(
    data: Interactions,
    test: Interactions | None,
    seed: int,
    kind: str = "random",
    test_size: float = 0.2,
    repeats: bool = False,
) -> SeedSplit:
    """Holds out a share of ``data``, unless there is an :func:`aligned` ``test``."""
    if test is None:
        if kind != "random":
            splitting.check_times(data)
        log = log_of(data, True, repeats)
        _, fold = splitting.split(log, kind, 0.0, test_size, seed, repeats)
        assert fold is not None
        train = _rows_of(fold.past, data) if repeats else _pairs_of(fold.past, data)
        targets = fold.targets(repeats)
        test_pairs = torch.stack([targets.row, targets.col.long()]).numpy()
    else:
        train, test_pairs = data, test.edge_index
    users = test_pairs[0]
    is_known = np.bincount(train.edge_index[0], minlength=train.num_users)[users] > 0
    return SeedSplit(train, test_pairs[:, is_known], len(np.unique(users[~is_known])))


def _pairs_of(past: Log, data: Interactions) -> Interactions:
    is_kept = past.holds(*data.edge_index)
    return Interactions(
        data.user_ids,
        data.item_ids,
        np.ascontiguousarray(data.edge_index[:, is_kept]),
        None if data.time is None else data.time[is_kept],
        is_row_order=data.is_row_order,
    )


def _rows_of(past: Log, data: Interactions) -> Interactions:
    keys = past.per_row(torch.from_numpy(past.keys)).numpy()
    time = None if past.time is None else past.time.numpy()
    rows = from_rows(data.user_ids, data.item_ids, keys, time)
    return replace(rows, is_row_order=data.is_row_order)

"""The training and test data that each seed of a comparison gets."""

from dataclasses import dataclass

import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM


@dataclass(frozen=True)
class SeedSplit:
    train: Interactions  # What a model may learn from.
    data: HeteroData  # What was seen, and as labels the targets of users with a past.
    num_new_users: int  # The test users who have none.
    kind: str


def split_of_seed(
    rows: Interactions,
    test: Interactions | None,
    seed: int,
    split: str = "random",
    test_size: float | None = 0.2,
    repeats: bool = False,
) -> SeedSplit:
    """The test fold that a fit with these arguments would have."""
    num_val = Settings.num_val if split == "auto" else 0.0  # It can rule out "time".
    splits, _, ids = make_splits(
        rows,
        None,
        test,
        split,
        test_size,
        num_val=num_val,
        seed=seed,
        repeats=repeats,
        keep_numbering=True,
    )
    fold = splits.test
    assert fold is not None
    data, past = fold.to_data(), fold.past.widened(*ids.size)
    pairs = data[USER_TO_ITEM].edge_label_index
    has_past = fold.has_past[pairs[0]]
    data[USER_TO_ITEM].edge_label_index = pairs[:, has_past]
    train = past.to_rows(ids.user_ids, ids.item_ids)
    return SeedSplit(train, data, len(torch.unique(pairs[0, ~has_past])), splits.kind)

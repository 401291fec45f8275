"""Keeping out of a test the rows that a model has learned."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.analysis.sources import NamedSplit, is_recommender
from torch_geometric_cagcn.data import Interactions, interaction_graph, match_ids
from torch_geometric_cagcn.data.interactions import from_rows
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.truth import Truth
from torch_geometric_cagcn.relations import USER_TO_ITEM


def is_same_row(
    keys: np.ndarray, time: np.ndarray, other_keys: np.ndarray, other_time: np.ndarray
) -> np.ndarray:
    """Marks the rows whose pair the other rows have at the same time."""
    is_shared = is_among(other_keys, np.sort(keys))
    others = pd.MultiIndex.from_arrays([other_keys[is_shared], other_time[is_shared]])
    return pd.MultiIndex.from_arrays([keys, time]).isin(others)


def without_training_rows(train: Interactions, test: Interactions) -> Interactions:
    """Where repeats count, a test pair may be a training pair, but not the same row.

    Both have the same ids. Without times, only a test that lies wholly within the
    training data can be told from repeats.
    """
    (keys, time), (train_keys, train_time) = _rows_of(test), _rows_of(train)
    if time is None or train_time is None or test.is_row_order or train.is_row_order:
        if is_among(keys, np.sort(train_keys)).all():
            raise InputError(
                "The training data holds every test pair, so it seems to contain the "
                "test data; take those rows out of it, or give both files their times, "
                "which tell a repeat from the same row"
            )
        return test
    is_learned = is_same_row(keys, time, train_keys, train_time)
    if is_learned.all():
        raise InputError(
            "Every test row is in the training data too; test on rows that the models "
            "have not learned"
        )
    if not is_learned.any():
        return test
    warnings.warn(
        f"{is_learned.sum():,} of the {len(keys):,} test rows are in the training data "
        "too, with the same time, and are not scored",
        stacklevel=3,
    )
    rest = from_rows(test.user_ids, test.item_ids, keys[~is_learned], time[~is_learned])
    return replace(rest, summary=test.summary)


def without_learned_pairs(split: NamedSplit, recs: Mapping[str, Any]) -> NamedSplit:
    """A recommender may have learned more than the training data that were given.

    What one has learned is left out for all models, so that they share one test.
    """
    for name, model in recs.items():
        if not is_recommender(model):
            continue
        truth = split.truth
        unseen = truth.keys.numpy()
        unseen = unseen[~is_among(unseen, truth.seen_keys.numpy())]
        learned = _learned_among(unseen, model, split)
        if len(learned) == 0:
            continue
        fact = (
            f"{name!r} has learned {len(learned):,} of the {len(unseen):,} test pairs "
            "that the training data lack"
        )
        # With repeats it may have learned further test rows, of pairs that both have.
        if len(learned) == len(unseen) or not truth.exclude_seen:
            raise InputError(
                f"{fact}. Test it on later interactions, with all that it has learned "
                "as the training data; a model that held out its own test slice has "
                "learned that too, and its own report covers that test"
            )
        warnings.warn(f"{fact}, so no model is scored on those", stacklevel=4)
        split = replace(split, truth=_without(truth, learned))
    return split


def _rows_of(data: Interactions) -> tuple[np.ndarray, np.ndarray | None]:
    """The key of each row's pair, and its time if there are times."""
    keys = pair_keys(data.edge_index[0], data.edge_index[1], data.num_items)
    if data.row_edge is not None and data.row_time is not None:
        return keys[data.row_edge], data.row_time
    count = 1 if data.count is None else data.count
    return keys.repeat(count), None if data.time is None else data.time.repeat(count)


def _learned_among(keys: np.ndarray, model: Any, split: NamedSplit) -> np.ndarray:
    """The pairs that a recommender lists only if it may list a user's own items."""
    user, item = np.divmod(keys, split.truth.num_items)
    own_user = match_ids(model.user_ids, split.user_ids)[user]
    own_item = match_ids(model.item_ids, split.item_ids)[item]
    is_known = (own_user >= 0) & (own_item >= 0)
    pairs = pd.DataFrame(
        {
            "user": model.user_ids[own_user[is_known]],
            "item": model.item_ids[own_item[is_known]],
        },
        index=keys[is_known],
    )
    hidden = pairs[~_is_listed(pairs, model, exclude_seen=True)]
    return hidden.index[_is_listed(hidden, model, exclude_seen=False)].to_numpy()


def _is_listed(pairs: pd.DataFrame, model: Any, exclude_seen: bool) -> np.ndarray:
    """Whether the model lists each pair when it is allowed no others."""
    degree = pairs.groupby("user")["item"].transform("size").to_numpy()
    # Users are served in groups of similar degree, so one long list does not slow all.
    size_class = np.log2(degree) // 3
    is_listed = np.zeros(len(pairs), bool)
    for size in np.unique(size_class):
        is_in = size_class == size
        allow = pairs[is_in].groupby("user")["item"].agg(list).to_dict()
        lists = model.recommend(
            users=list(allow),
            k=int(degree[is_in].max()),
            allow=allow,
            exclude_seen=exclude_seen,
            unknown="popular",
        )
        listed = pd.MultiIndex.from_frame(lists[["user", "item"]])
        is_listed[is_in] = pd.MultiIndex.from_frame(pairs[is_in]).isin(listed)
    return is_listed


def _without(truth: Truth, keys: np.ndarray) -> Truth:
    def edges(keys: torch.Tensor) -> torch.Tensor:
        return torch.stack([keys // truth.num_items, keys % truth.num_items])

    data = interaction_graph(edges(truth.seen_keys), truth.num_users, truth.num_items)
    is_kept = torch.from_numpy(~is_among(truth.keys.numpy(), keys))
    data[USER_TO_ITEM].edge_label_index = edges(truth.keys[is_kept])
    return Truth(data, None, truth.exclude_seen)

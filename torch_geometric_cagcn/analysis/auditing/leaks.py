"""Keeping out of a test the rows that a model has learned."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torch_geometric_cagcn.analysis.auditing.sources import NamedSplit, is_recommender
from torch_geometric_cagcn.data import Interactions, interaction_graph, match_ids
from torch_geometric_cagcn.data.learned_rows import without_learned_rows
from torch_geometric_cagcn.data.pairs import is_among, pair_keys, to_edge_index
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM


def rows_unknown_to_all(
    train: Interactions, test: Interactions, recs: Mapping[str, Any]
) -> Interactions:
    """Where repeats count: the test rows that no model has learned."""
    test = without_learned_rows(train, test)
    for name, model in recs.items():
        if is_recommender(model):
            try:
                test = without_learned_rows(model.interactions(), test)
            except InputError as error:
                raise InputError(f"{name!r} has learned the test. {error}") from None
    return test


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


def _learned_among(keys: np.ndarray, model: Any, split: NamedSplit) -> np.ndarray:
    learned = model.interactions()
    user = match_ids(split.user_ids, learned.user_ids)[learned.edge_index[0]]
    item = match_ids(split.item_ids, learned.item_ids)[learned.edge_index[1]]
    is_shared = (user >= 0) & (item >= 0)
    own = pair_keys(user[is_shared], item[is_shared], split.truth.num_items)
    return keys[is_among(keys, np.sort(own))]


def _without(truth: GroundTruth, keys: np.ndarray) -> GroundTruth:
    seen = to_edge_index(truth.seen_keys.numpy(), truth.num_items)
    targets = truth.keys.numpy()
    kept = to_edge_index(targets[~is_among(targets, keys)], truth.num_items)
    data = interaction_graph(seen, truth.num_users, truth.num_items)
    data[USER_TO_ITEM].edge_label_index = torch.from_numpy(kept)
    return GroundTruth(data, None, truth.exclude_seen)

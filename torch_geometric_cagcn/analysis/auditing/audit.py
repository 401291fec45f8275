"""The entry points of the audit: from files or frames, and from a PyG split."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.analysis.auditing.references import score_references
from torch_geometric_cagcn.analysis.auditing.result import Audit
from torch_geometric_cagcn.analysis.auditing.scores import ModelScores, describe_users
from torch_geometric_cagcn.analysis.auditing.sources import (
    FittedRecommender,
    ListsWithExperiment,
    Split,
    experiment_of,
    lists_of,
    paths_among,
)
from torch_geometric_cagcn.analysis.auditing.statistics import Grouping, check_grouping
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data import (
    Interactions,
    align,
    interaction_graph,
    match_ids,
    read_with_held_out,
)
from torch_geometric_cagcn.data.feedback import Meaning
from torch_geometric_cagcn.data.job_splits import without_training_rows
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.pairs import is_among, pair_keys, to_edge_index
from torch_geometric_cagcn.errors import InputError, check_number, warn
from torch_geometric_cagcn.metrics.chance import check_cutoff
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM, EdgeType

InteractionSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Interactions
Ids: TypeAlias = Sequence[Any] | np.ndarray | pd.Index


@on_host()
def audit(
    train: InteractionSource,
    test: InteractionSource,
    recs: Mapping[str, Any],
    k: int = 20,
    *,
    margin: float = 0.05,
    groups: Grouping = "log",
    num_groups: int = 8,
    note: str = "",
    exclude_seen: bool = True,
    progress: bool = False,
    **reading: Any,
) -> Audit:
    """Audits the top-K lists of any recommenders for degree bias.

    Test users without a training interaction are scored separately, as new users.

    Args:
        train (path, DataFrame or Interactions): What the models were trained on.
        test (path, DataFrame or Interactions): The held-out interactions.
        recs (dict[str, Any]): For each model's name, its lists: a file or frame with
            the columns ``user``, ``item`` and ``rank`` or ``score``, or a dict of each
            user's items. They should be about ten times as deep as ``k``. Or a frame
            of scores, users by items; a pair of frames of embeddings, indexed by id; or
            a model whose ``recommend(k=)`` gives lists, such as a ``Recommender``. The
            report's first screen is about the first model.
        k (int): The cut-off. (default: ``20``)
        margin (float): The largest relative gap between light and heavy users that
            counts as none. (default: ``0.05``)
        groups (str or list[float]): How the report groups degrees: ``"log"``,
            ``"fixed_width"``, ``"equal_users"``, ``"equal_interactions"``, or the
            values at which groups start. (default: ``"log"``)
        num_groups (int): How many groups a named scheme aims for. (default: ``8``)
        note (str): A line of text to show under the report's title.
        exclude_seen (bool): With ``False``, for repeat purchases, a user's training
            items stay in their list and may be targets. (default: ``True``)
        progress (bool): Whether long runs show a progress bar. (default: ``False``)
        **reading: Options of :func:`data.read_interactions`. As in a fit, the targets
            are the test's likes.
    """
    options = _checked_options(recs, k, margin, groups, num_groups)
    options |= {"note": note, "inputs": paths_among(train, test, *recs.values())}
    seen, held_out = _read(train, test, reading | {"progress": progress})
    if not exclude_seen:  # A test pair may then be a learned pair, but no learned row.
        held_out = without_training_rows(seen, held_out)
        for name, model in _recommenders(recs).items():
            try:
                held_out = without_training_rows(model.interactions(), held_out)
            except InputError as error:
                raise InputError(f"{name!r} has learned the test. {error}") from None
    truth = _ground_truth(seen.to_data(), held_out.edge_index, exclude_seen)
    if truth.num_also_seen:
        warn(
            f"{truth.num_also_seen:,} of the {held_out.num_edges:,} test pairs "
            "are in the training data too, and are not scored; if they are repeats "
            "that should count, pass exclude_seen=False (--repeats)"
        )
    split = Split(truth, seen.user_ids, seen.item_ids, time=seen.time)
    summaries = {"train": seen.summary, "test": held_out.summary}
    return _audit(split, recs, progress, reading=summaries, **options)


@on_host()
def audit_split(
    data: Data | HeteroData,
    recs: Mapping[str, Any],
    k: int = 20,
    *,
    user_ids: Ids | None = None,
    item_ids: Ids | None = None,
    edge_type: EdgeType | None = None,
    history: Sequence[Mapping[str, float]] = (),
    margin: float = 0.05,
    groups: Grouping = "log",
    num_groups: int = 8,
    note: str = "",
    exclude_seen: bool = True,
    directed: bool = False,
    progress: bool = False,
) -> Audit:
    """Audits recommenders on a PyG split. Other arguments are as in :func:`audit`.

    Args:
        data (Data or HeteroData): The test part of a split: ``edge_index`` is what was
            seen, and ``edge_label_index`` what is held out. In a ``Data``, each node is
            a user and an item. For a ``CAGCN``, add the weights that it was trained on.
        recs (dict[str, Any]): What :func:`audit` takes, or the same by position: a
            row of items for each user, padded with ``-1``; a dense or sparse matrix of
            scores; a pair of embedding tables; or a model with ``recommend(data, k=)``
            or ``get_embedding``, such as ``CAGCN`` or PyG's ``LightGCN``. Also a
            ``LinkPredictor``, or a function from pairs to scores.
        user_ids (list, optional): The name of each user. (default: their positions)
        item_ids (list, optional): The name of each item. (default: their positions)
        edge_type (tuple[str, str, str], optional): The relation from users to items,
            if the graph has several.
        history (list[dict], optional): A training curve to draw. Each entry has an
            ``"epoch"``, and any of ``"loss"`` and keys such as ``"recall@20"``.
        directed (bool): As in :func:`ranking_metrics`. (default: ``False``)
    """
    options = _checked_options(recs, k, margin, groups, num_groups)
    options |= {"note": note, "inputs": paths_among(*recs.values())}
    if not all("epoch" in entry for entry in history):
        raise InputError("Every entry of 'history' needs an 'epoch'")
    truth = GroundTruth(data, edge_type, exclude_seen, directed)
    users = _checked_ids("user_ids", user_ids, truth.num_users)
    items = _checked_ids("item_ids", item_ids, truth.num_items)
    split = Split(truth, users, items, data, edge_type)
    return _audit(split, recs, progress, history=history, **options)


def _audit(
    split: Split, recs: Mapping[str, Any], progress: bool, k: int, **options: Any
) -> Audit:
    given = split.truth
    for name, model in _recommenders(recs).items():
        split = _without_learned_pairs(split, name, model.interactions())
    truth = split.truth
    with progress_bar("Auditing", len(recs) + 1, progress, unit="step") as bar:
        lists = {}
        for name, source in recs.items():
            lists[name] = lists_of(name, source, split, k, DEPTH_FACTOR * k)
            bar.update()
        users = describe_users(truth, split.user_ids, progress)

    scores = {}
    references: Callable[[], Any] = partial(score_references, truth, k, progress)
    for name, source in recs.items():
        experiment = experiment_of(name, source, split, k, progress)
        scores[name] = ModelScores(lists[name], truth, users, k, experiment)
        if isinstance(source, ListsWithExperiment) and source.references is not None:
            references = source.references.copy
    counts = {
        "users": truth.num_users,
        "items": truth.num_items,
        "train_interactions": len(truth.seen_keys),
        "test_interactions": len(truth.keys),
        "skipped_users": truth.num_users - len(users),
        **truth.counts(),
        "pairs_in_train_and_test": given.num_also_seen,
        "learned_pairs": len(given.keys) - len(truth.keys),
    }
    options |= {"references": references, "item_ids": split.item_ids}
    return Audit(users, scores, counts, k, **options)


def _read(
    train: InteractionSource, test: InteractionSource, reading: dict[str, Any]
) -> tuple[Interactions, Interactions]:
    """The training rows that lists must exclude, and the test rows that are likes."""
    if any(isinstance(table, Data | HeteroData) for table in (train, test)):
        raise InputError("'audit' takes files or frames; pass a graph to 'audit_split'")
    seen, held_out = align(*read_with_held_out(train, test, **reading))
    meaning = Meaning.of(seen)
    if not meaning.columns:
        return seen, held_out
    likes = Log.from_rows(held_out, meaning, is_held_out=True).wanted
    if not likes.num_rows:
        raise InputError(f"No test row is a like, under {meaning.describe()}")
    targets = likes.to_rows(held_out.user_ids, held_out.item_ids)
    targets = targets.replace(summary=held_out.summary)
    excluded = Log(Log.from_rows(seen, meaning).seen)
    seen = seen.take(excluded.holds(seen.user, seen.item))
    return seen.replace(feedback={}, event_kinds=()), targets


def _ground_truth(
    graph: HeteroData, targets: np.ndarray, exclude_seen: bool
) -> GroundTruth:
    graph[USER_TO_ITEM].edge_label_index = torch.as_tensor(targets)
    return GroundTruth(graph, None, exclude_seen)


def _recommenders(recs: Mapping[str, Any]) -> dict[str, FittedRecommender]:
    return {
        n: model for n, model in recs.items() if isinstance(model, FittedRecommender)
    }


def _without_learned_pairs(split: Split, name: str, learned: Interactions) -> Split:
    """Removes the test pairs that the model ``name`` has learned beyond the training
    data. They are removed for all models, so that those share one test.
    """
    truth, size = split.truth, split.truth.num_items
    user = match_ids(split.user_ids, learned.user_ids)[learned.edge_index[0]]
    item = match_ids(split.item_ids, learned.item_ids)[learned.edge_index[1]]
    learned_keys = np.sort(pair_keys(user, item, size)[(user >= 0) & (item >= 0)])
    keys, seen_keys = truth.keys.numpy(), truth.seen_keys.numpy()
    is_unseen = ~is_among(keys, seen_keys)
    is_learned = is_unseen & is_among(keys, learned_keys)
    if not is_learned.any():
        return split
    message = (
        f"{name!r} has learned {is_learned.sum():,} of the {is_unseen.sum():,} test "
        "pairs that the training data lack"
    )
    # With repeats it may have learned further test rows, of pairs that both have.
    if is_learned.sum() == is_unseen.sum() or not truth.exclude_seen:
        raise InputError(
            f"{message}. Test it on later interactions, with all that it has learned "
            "as the training data; a model that held out its own test slice has "
            "learned that too, and its own report covers that test"
        )
    warn(f"{message}, so no model is scored on those")
    graph = interaction_graph(to_edge_index(seen_keys, size), truth.num_users, size)
    targets = to_edge_index(keys[~is_learned], size)
    return replace(split, truth=_ground_truth(graph, targets, exclude_seen=True))


def _checked_options(
    recs: Mapping[str, Any], k: int, margin: float, groups: Grouping, num_groups: int
) -> dict[str, Any]:
    is_named = isinstance(recs, Mapping) and all(isinstance(n, str) for n in recs)
    if not is_named or not recs:
        raise InputError(
            f"{argument('recs')} must name each model, as in {{'mine': 'lists.csv'}}"
        )
    check_cutoff(k)
    check_number("margin", margin)
    if margin >= 1:
        raise InputError(
            f"{argument('margin')} is a share: write 5% as 0.05 (got {margin!r})"
        )
    check_grouping(groups, num_groups)
    return {"k": k, "margin": margin, "groups": groups, "num_groups": num_groups}


def _checked_ids(name: str, ids: Ids | None, count: int) -> pd.Index:
    names = pd.Index(range(count) if ids is None else np.asarray(ids))
    if names.dtype.kind != "i":
        names = names.astype(str)
    if len(names) != count or not names.is_unique:
        raise InputError(
            f"'{name}' must hold {count} different ids, one for each node "
            f"(got {names.nunique()} among {len(names)})"
        )
    return names

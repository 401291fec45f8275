"""The two ways into an audit: from files or frames, and from a PyG split."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.groups import Grouping, check_grouping
from torch_geometric_cagcn.analysis.lists import clean_lists
from torch_geometric_cagcn.analysis.result import Audit
from torch_geometric_cagcn.analysis.scores import (
    ModelTables,
    describe_users,
    score_lists,
)
from torch_geometric_cagcn.analysis.sources import NamedSplit, entries_of
from torch_geometric_cagcn.analysis.wording import irregularities
from torch_geometric_cagcn.data import Interactions, align, read_interactions
from torch_geometric_cagcn.errors import InputError, check_number
from torch_geometric_cagcn.metrics.chance import check_cutoff
from torch_geometric_cagcn.metrics.truth import Truth
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.relations import USER_TO_ITEM, EdgeType

InteractionSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | Interactions
Ids: TypeAlias = Sequence[Any] | np.ndarray | pd.Index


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
) -> Audit:
    """Audits the top-K lists of any recommenders for degree bias.

    Args:
        train (path, DataFrame or Interactions): What the models were trained on.
        test (path, DataFrame or Interactions): The held-out interactions.
        recs (dict[str, Any]): For each model's name, a file or frame with the columns
            ``user``, ``item`` and ``rank`` or ``score``, or a fitted ``Recommender``.
            The verdict wants lists about ten times as deep as ``k``.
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
    """
    _check_options(recs, k, margin, groups, num_groups)
    seen, held_out = _read_aligned(train, test)
    data = seen.to_data()
    data[USER_TO_ITEM].edge_label_index = torch.as_tensor(held_out.edge_index)
    split = NamedSplit(Truth(data, None, exclude_seen), seen.user_ids, seen.item_ids)
    scored = _score(split, recs, k, progress)
    reading = {"train": seen.summary, "test": held_out.summary}
    inputs = _paths(train, test, *recs.values())
    return Audit(*scored, k, margin, groups, num_groups, note, (), reading, inputs)


def audit_split(
    data: HeteroData,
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
    progress: bool = False,
) -> Audit:
    """Audits recommenders on a PyG split. Other arguments are as in :func:`audit`.

    Args:
        data (HeteroData): The test part of a split: ``edge_index`` is what was seen,
            and ``edge_label_index`` what is held out.
        recs (dict[str, Any]): What :func:`audit` takes, a ``CAGCN`` model, or a tensor
            with one row of item positions for each user, padded with ``-1``.
        user_ids (list, optional): The name of each user. (default: their positions)
        item_ids (list, optional): The name of each item. (default: their positions)
        edge_type (tuple[str, str, str], optional): The relation from users to items,
            if the graph has several.
        history (list[dict], optional): A training curve to draw. Each entry has an
            ``"epoch"``, and any of ``"loss"`` and keys such as ``"recall@20"``.
    """
    _check_options(recs, k, margin, groups, num_groups)
    if not all("epoch" in entry for entry in history):
        raise InputError("Every entry of 'history' needs an 'epoch'")
    truth = Truth(data, edge_type, exclude_seen)
    users = _checked_ids("user_ids", user_ids, truth.num_users)
    items = _checked_ids("item_ids", item_ids, truth.num_items)
    scored = _score(NamedSplit(truth, users, items, data), recs, k, progress)
    inputs = _paths(*recs.values())
    return Audit(*scored, k, margin, groups, num_groups, note, history, {}, inputs)


def _paths(*sources: Any) -> list[Path]:
    """The files and folders among ``sources``, which saving must not replace."""
    flat = [x for each in sources for x in (each if isinstance(each, list) else [each])]
    paths = [each for each in flat if isinstance(each, str | os.PathLike)]
    return [Path(path).expanduser().absolute() for path in paths]


def _read_aligned(*tables: InteractionSource) -> tuple[Interactions, Interactions]:
    if any(isinstance(table, HeteroData) for table in tables):
        raise InputError("'audit' takes files or frames; pass a graph to 'audit_split'")
    return align(
        *(t if isinstance(t, Interactions) else read_interactions(t) for t in tables)
    )


def _score(
    split: NamedSplit, recs: Mapping[str, Any], k: int, progress: bool
) -> tuple[pd.DataFrame, dict[str, ModelTables], dict[str, int]]:
    truth = split.truth
    with progress_bar("Auditing", len(recs) + 1, progress, unit="step") as bar:
        lists = {}
        for name, source in recs.items():
            try:
                lists[name] = clean_lists(entries_of(source, split, k), truth, k)
                if len(lists[name].hits.users) == 0:
                    raise InputError("none is for a user who has test interactions")
            except InputError as error:
                raise InputError(f"The lists of {name!r}: {error}") from None
            if faults := irregularities(lists[name].counts):
                message = " ".join([f"Check the lists of {name!r}.", *faults])
                warnings.warn(message, stacklevel=3)
            bar.update()
        users = describe_users(truth, split.user_ids, progress)
        scores = {name: score_lists(lists[name], truth, users, k) for name in recs}
    counts = {
        "users": truth.num_users,
        "items": truth.num_items,
        "train_interactions": len(truth.seen_keys),
        "test_interactions": len(truth.keys),
        "skipped_users": truth.num_users - len(users),
    }
    return users, scores, counts | truth.counts()


def _check_options(
    recs: Mapping[str, Any], k: int, margin: float, groups: Grouping, num_groups: int
) -> None:
    is_named = isinstance(recs, Mapping) and all(isinstance(n, str) for n in recs)
    if not is_named or not recs:
        raise InputError("'recs' must name each model, as in {'mine': 'lists.csv'}")
    check_cutoff(k)
    check_number("margin", margin)
    if margin >= 1:
        raise InputError(f"'margin' is a share: write 5% as 0.05 (got {margin!r})")
    check_grouping(groups, num_groups)


def _checked_ids(argument: str, ids: Ids | None, count: int) -> pd.Index:
    names = pd.Index(range(count) if ids is None else np.asarray(ids))
    if names.dtype.kind != "i":
        names = names.astype(str)
    if len(names) != count or not names.is_unique:
        raise InputError(
            f"'{argument}' must hold {count} different ids, one for each node "
            f"(got {names.nunique()} among {len(names)})"
        )
    return names

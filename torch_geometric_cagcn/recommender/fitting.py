"""The steps of :meth:`Recommender.fit` that are not the training itself."""

import os
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data import (
    Interactions,
    match_ids,
    read_held_out,
    read_interactions,
    read_titles,
    read_with_held_out,
)
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics import ranking_metrics


def as_interactions(source: Any, **reading: Any) -> Interactions:
    found = read_interactions(source, **reading)
    if not found.num_edges:
        raise InputError("There are no interactions; at least one pair is needed")
    return found


def as_held_out(source: Any, **reading: Any) -> Interactions:
    return as_interactions(read_held_out(source, **reading))


def as_splits(*sources: Any, **reading: Any) -> list[Any]:
    """Training data and then held-out sets, of which some may lack the ratings."""
    found = read_with_held_out(*sources, **reading)
    return [each and as_interactions(each) for each in found]


def titles_of(item_ids: pd.Index, source: Any) -> pd.Index | None:
    """One title for each item, empty where ``source`` has none."""
    if source is None:
        return None
    is_table = isinstance(source, str | os.PathLike | pd.DataFrame)
    given = read_titles(source) if is_table else pd.Series(source)
    position = match_ids(item_ids, given.index)
    if not (position >= 0).any():
        raise InputError(
            f"The titles name none of the items: they have ids such as "
            f"{given.index[:3].tolist()}, and the items {item_ids[:3].tolist()}"
        )
    titles = np.full(len(item_ids), "", dtype=object)
    titles[position[position >= 0]] = given[position >= 0].astype("string").fillna("")
    return pd.Index(titles, dtype="str")


def summarise(lists: dict[str, Tensor], test: HeteroData, k: int) -> dict[str, Any]:
    """The model's mean scores, with the baseline's and the counts beside them."""
    ours = ranking_metrics(lists["model"], test, k)
    baseline = ranking_metrics(lists["popularity"], test, k)
    return {**ours.mean(), "popularity": baseline.mean(), "counts": ours.counts}


def as_device(name: str | torch.device) -> torch.device:
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:100]
        raise InputError(
            f"Cannot use the device {name!r} ({cause}); try 'cpu'"
        ) from error

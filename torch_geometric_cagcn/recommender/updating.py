"""Adding rows to a fitted model, with no search."""

import math
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from torch_geometric_cagcn.data import Interactions, read_interactions
from torch_geometric_cagcn.data.interactions import extend_ids
from torch_geometric_cagcn.data.pairs import is_among, pair_keys
from torch_geometric_cagcn.data.readers.scanning import NoRowsError
from torch_geometric_cagcn.recommender.catalogue import Catalogue
from torch_geometric_cagcn.recommender.log import Log
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.requests import rows_in_order
from torch_geometric_cagcn.recommender.tuning import budget
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions, Workspace

# Training goes on for this share of the first run's epochs, at this share of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.05, 0.3


def read_rows(source: Any, reading: dict[str, Any]) -> Interactions | None:
    """``None`` if there are none, as on a quiet day."""
    try:
        rows = None if source is None else read_interactions(source, **reading)
    except NoRowsError as error:
        warnings.warn(f"{error}. Nothing is added", stacklevel=3)
        return None
    return rows if rows is not None and rows.num_edges else None


def with_rows(
    log: Log, catalogue: Catalogue, rows: Interactions, repeats: bool
) -> tuple[Log, Catalogue]:
    """New users and items come after the old ones. A row that the log has is skipped:
    the same pair at the same time or, where there is no time, the same pair.
    """
    user_ids, users = extend_ids(catalogue.user_ids, rows.user_ids)
    item_ids, items = extend_ids(catalogue.item_ids, rows.item_ids)
    if (users >= log.size[0]).all() and (items >= log.size[1]).all():
        warnings.warn(
            "The new rows share no user and no item with the model; check that both "
            "write ids alike",
            stacklevel=3,
        )
    size, (ends, time) = (len(user_ids), len(item_ids)), rows_in_order(rows)
    if log.time is None and repeats and rows.count is not None:
        ends, time = rows.edge_index.repeat(rows.count, axis=1), None
    user, item = users[ends[0]], items[ends[1]]
    if log.time is None and not repeats:
        added = Log.of(user, item, size).without_repeats()
    elif log.time is None:
        added = Log.of(user, item, size)
    else:
        if time is None and not log.is_row_order:
            warnings.warn(
                "The new rows have no times, so new pairs count as the latest, and "
                "known pairs are skipped; pass 'time_column' if there is one",
                stacklevel=3,
            )
        is_timed = np.zeros(len(user), bool)
        if time is not None and not log.is_row_order:
            is_timed = np.isfinite(time)
        is_known = is_among(pair_keys(user, item, size[1]), log.widened(*size).keys)
        is_kept = is_timed | ~is_known
        user, item = user[is_kept], item[is_kept]
        time = log.times_for_new_rows(
            len(user), None if time is None else time[is_kept]
        )
        added = Log.of(user, item, size, time)
    wider = replace(catalogue, user_ids=user_ids, item_ids=item_ids)
    return Log.joined(log, added), wider.labelled()


def updated(model: Model, log: Log, options: JobOptions) -> Model:
    """Fits every scorer again, trained ones from their weights. The ranker stays."""
    settings, weights = model.settings, {}
    kinds = [type(scorer) for scorer in model.scorers]
    budget.check_memory(
        budget.Degrees(log.pairs),
        replace(settings, rerank=False),
        options.device,
        kinds,
    )
    work = Workspace(log, options, "update")
    for scorer in model.scorers:
        if scorer.is_trained:
            weights = scorer.weights(Workspace(model.log, options))
            users, items = map(torch.arange, model.log.size)
            brief = replace(
                settings,
                stop_epoch=math.ceil(
                    _EPOCH_SHARE * (settings.stop_epoch or settings.epochs)
                ),
                lr=_RATE_SHARE * settings.lr,
                seed=settings.seed + log.num_rows,
            )
            start = scorer.carried(weights, (users, items), log.size)
            weights = work.train(type(scorer), brief, start=start).weights
    first_stage = work.model(settings, weights, kinds)
    return model.reranker.ranker.over(first_stage) if model.reranker else first_stage

"""Bringing a fitted model up to a longer log, with no search."""

import warnings
from dataclasses import replace
from typing import Any

import torch

from torch_geometric_cagcn.apps.recommender.features.extractor import Extractor
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.stage import (
    Origin,
    Stage,
    WarmStart,
    without_cold_rows,
)
from torch_geometric_cagcn.apps.recommender.migrate import solve_for_table
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.module import ModuleScorer
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.scorers import SHARE_SETTINGS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError

# Training goes on for this share of the first run's epochs, at this share of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.05, 0.3


def updated(
    model: Model, log: Log, options: JobOptions, kept: Origin | None = None
) -> Model:
    """Fits every scorer again, the embeddings from their table. The ranker and any
    gates stay. ``log`` begins with the model's users and items, or with the ``kept``.
    """
    settings, scorers = model.settings, list(model.blend.scorers)
    first_stage = replace(settings, rerank=False)
    costs.check_memory(costs.Degrees(log.pairs), first_stage, options.device, scorers)
    gates = {
        name: gate
        for name, scorer in model.blend.scorers.items()
        if (gate := getattr(scorer, "gate", None))
    }
    stage = Stage("update", log, options, gates=gates)
    embeddings = model.blend.embeddings
    if not isinstance(embeddings, ModuleScorer):
        new = stage.fit(settings, scorers, _start(model, options, kept))
    elif kept is not None:
        users, items = embeddings.user_table[kept[0]], embeddings.item_table[kept[1]]
        weights = {"module": {"users": users, "items": items}}
        new = Model.fit(stage.graph, settings, weights, scorers)
    else:
        raise InputError(
            "Only the embeddings of your own 'module' are kept, so its training cannot "
            f"go on; pass {argument('refit')}"
        )
    if model.second_stage is None:
        return new
    names = model.second_stage.extractor.names
    extractor = Extractor(stage.graph, new.blend, names, settings.num_neighbors)
    return new.ranked_by(model.second_stage.ranker, extractor)


def _start(model: Model, options: JobOptions, kept: Origin | None) -> WarmStart | None:
    if not isinstance(embeddings := model.blend.embeddings, EmbeddingScorer):
        return None
    num_users, num_items = model.log.size
    table = embeddings.table
    if table is None:
        table = solve_for_table(embeddings, options.graph(model.log))
    if model.content is not None:
        table = without_cold_rows(table, model)
    users, items = kept or (torch.arange(num_users), torch.arange(num_items))
    if kept is not None:
        table = table[torch.cat([users, num_users + items]).to(table.device)]
    origin = torch.arange(len(users)), torch.arange(len(items))
    return WarmStart(table, origin, _EPOCH_SHARE, _RATE_SHARE)


def settings_for_refit(chosen: Settings, asked: Settings) -> Settings:
    """The chosen values, with every scorer and stage that was asked for."""
    open_shares = tuple(name for name in asked.tune if name in SHARE_SETTINGS.values())
    rerank = asked.rerank or chosen.rerank
    return replace(
        chosen,
        protocol="clean",
        rerank=rerank,
        tune=open_shares,
        cold_weight=asked.cold_weight,
    )


def split_for_refit(log: Log, asked: str, used: str | None) -> str:
    if log.time is None:
        return "random"
    if used == "last":  # A file of held-out rows may have led "auto" to it.
        return "last"
    return "order" if log.is_row_order else asked


def warn_of_missing_parts(model: Model, before: Model, metrics: dict[str, Any]) -> None:
    """Says what a refit left out."""
    check = metrics.get("second_stage")
    if check and not check["kept"]:
        cause = "it did not beat the first on validation data"
        if "first_stage" not in check:
            cause = "there are too few users to train it"
        warnings.warn(
            f"The refit left out the second stage, since {cause}; the next refit tries "
            "it again",
            stacklevel=5,
        )
    lost = [name for name in before.blend.scorers if name not in model.blend.scorers]
    if lost:
        warnings.warn(
            f"The refit left out the scorers {lost}, which either served only the "
            "second stage, or cost too much at this size",
            stacklevel=5,
        )

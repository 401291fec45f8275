"""Bringing a fitted model up to a longer log, with no search."""

import math
import warnings
from dataclasses import replace
from typing import Any

import torch

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.scorers import SCORERS
from torch_geometric_cagcn.recommender.tuning import budget
from torch_geometric_cagcn.recommender.tuning.settings import Settings
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions, Workspace

# Training goes on for this share of the first run's epochs, at this share of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.05, 0.3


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


def settings_for_refit(chosen: Settings, asked: Settings) -> Settings:
    """The chosen values, with every scorer and stage that was asked for."""
    shares = {kind.share_setting for kind in SCORERS}
    open_shares = tuple(name for name in asked.tune if name in shares)
    rerank = asked.rerank or chosen.rerank
    return replace(chosen, protocol="clean", rerank=rerank, tune=open_shares)


def split_for_refit(log: Log, asked: str, used: str | None) -> str:
    if log.time is None:
        return "random"
    if log.is_row_order:
        return "order"
    # A file of held-out rows may have led "auto" to each user's last basket.
    return "last" if used == "last" else asked


def warn_of_missing_parts(model: Model, before: Model, metrics: dict[str, Any]) -> None:
    """Says what a refit left out."""
    check = metrics.get("second_stage")
    if check and not check["kept"]:
        cause = "it did not beat the first on validation data"
        if "first_stage" not in check:
            cause = "too few users can teach it"
        warnings.warn(
            f"The refit left out the second stage, since {cause}; the next refit tries "
            "it again",
            stacklevel=4,
        )
    names = [scorer.name for scorer in model.scorers]
    if lost := [each.name for each in before.scorers if each.name not in names]:
        warnings.warn(
            f"The refit left out the scorers {lost}, which either served only the "
            "second stage, or cost too much at this size",
            stacklevel=4,
        )

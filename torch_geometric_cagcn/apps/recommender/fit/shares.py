"""Choosing the scorers' shares, from one pass of scores."""

from dataclasses import replace
from typing import Any

import torch

from torch_geometric_cagcn.apps.recommender.features.candidates import propose
from torch_geometric_cagcn.apps.recommender.fit.grids import GRIDS
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.config.scorers import SCORERS, SHARE_SETTINGS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.training.validation import Validator

_DEPTH, _ROUNDS = 300, 2


def with_even_shares(settings: Settings) -> Settings:
    """Under these, every scorer helps to propose the items to rank."""
    even: dict[str, Any] = {
        spec.share: spec.even_share
        for spec in SCORERS.values()
        if spec.share and spec.even_share and spec.share in settings.tune
    }
    return replace(settings, **even)


@torch.no_grad()
def best_shares(model: Model, validator: Validator) -> Settings:
    """Each trial only mixes the scores of the model's best items anew."""
    best, users = model.settings, model.users(validator.users)
    depth = min(max(_DEPTH, best.k), model.blend.num_items)
    rules = Rules(exclude_seen=not best.repeats)
    candidates, _ = propose(model.blend, users, depth, depth, rules, best.repeats)
    items, parts = candidates.items, candidates.scores[..., 1:]

    def validation_score(settings: Settings) -> float:
        shares = [settings.shares().get(name, 0.0) for name in model.blend.scorers]
        total = (parts @ parts.new_tensor(shares)).masked_fill_(items < 0, -torch.inf)
        places, _ = top_scores(total, min(settings.k, depth))
        lists = items.gather(1, places.clamp(min=0)).masked_fill_(places < 0, -1)
        return sum(validator(lambda users: lists).values())

    names = [name for name in reversed(SHARE_SETTINGS.values()) if name in best.tune]
    for name in names * _ROUNDS:
        # The present value comes first, and so wins a tie.
        trials = [best, *(replace(best, **{name: value}) for value in GRIDS[name])]
        best = max(trials, key=validation_score)
    return best

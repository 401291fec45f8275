"""A model's embeddings in the user's ids, and how much of its lists they give."""

import pandas as pd
import torch

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.inner_products import InnerProducts
from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.errors import InputError

_MAX_USERS = 2000
_K = 10


def embedding_frames(
    model: Model, catalogue: Catalogue
) -> tuple[pd.DataFrame, pd.DataFrame]:
    scorer = _embeddings(model)
    users, items = scorer.user_table.cpu().numpy(), scorer.item_table.cpu().numpy()
    return (
        pd.DataFrame(users, catalogue.user_ids.rename("user"), copy=True),
        pd.DataFrame(items, catalogue.item_ids.rename("item"), copy=True),
    )


def agreement(model: Model) -> dict[str, float]:
    """The share of the model's top 10 that is in the top 10 by inner products."""
    scorer = _embeddings(model)
    rows = model.log.liked.pairs.degree.nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(0))
    users = model.users(rows[order[:_MAX_USERS]].sort()[0])
    rules = Rules(exclude_seen=not model.settings.repeats)
    served = model.recommend(users, _K, rules)[0].cpu()
    alone = scorer.top_k(users, served.size(1), rules.hidden(users), None)[0].cpu()
    is_found = (served[:, :, None] == alone[:, None, :]).any(2)[served >= 0]
    share = float(is_found.float().mean()) if len(is_found) else 1.0
    return {"share": share, "k": _K, "users": len(users)}


def _embeddings(model: Model) -> InnerProducts:
    if model.blend.embeddings is None:
        raise InputError(
            f"This model has no embeddings; train with {argument_with('blend', 0)}"
        )
    return model.blend.embeddings

"""Scoring a finished recommender on test data, beside the popularity baseline."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.nn.ranker import Ranker
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.trained import Trained


def lists_for_test(
    trained: Trained,
    test: HeteroData,
    depth: int,
    recommend: Callable[..., tuple[Tensor, Tensor]] = Ranker.recommend,
    progress: bool = False,
) -> dict[str, Tensor]:
    """The model's lists and the baseline's, with a row for each user of ``test``.

    A user without a history gets popular items from both, as they would in service.
    """
    seen, num_users = trained.seen, test["user"].num_nodes
    ptr = torch.cat([seen.ptr, seen.ptr[-1:].expand(num_users - seen.num_rows)])
    history = replace(seen, ptr=ptr)
    users = test[USER_TO_ITEM].edge_label_index[0].unique().to(ptr.device)
    popular = ptr.new_full((num_users, depth), -1)
    popular[users] = recommend(trained.by_popularity(history), users, k=depth)[0]
    ours, users = popular.clone(), users[history.degree[users] > 0]
    ours[users] = recommend(trained.ranker, users, k=depth, progress=progress)[0]
    return {"model": ours.cpu(), "popularity": popular.cpu()}

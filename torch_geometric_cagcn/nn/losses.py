"""Ranking losses."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, softplus

from torch_geometric_cagcn.errors import check_number
from torch_geometric_cagcn.ops.backend import without_autocast


def bpr_loss(pos_edge_rank: Tensor, neg_edge_rank: Tensor | float) -> Tensor:
    r"""The mean Bayesian Personalized Ranking loss,
    :math:`-\ln \sigma(\hat{y}_{ui} - \hat{y}_{uj})`.

    Args:
        pos_edge_rank (torch.Tensor): The scores of observed pairs.
        neg_edge_rank (torch.Tensor): The scores of the same users' sampled items.
    """
    return softplus(neg_edge_rank - pos_edge_rank).mean()


def sampled_softmax_loss(
    user_embedding: Tensor,
    item_embedding: Tensor,
    edge_label_index: Tensor,
    neg_index: Tensor,
    temperature: float = 0.1,
    edge_weight: Tensor | None = None,
) -> Tensor:
    r"""The sampled softmax loss. It is the mean over observed pairs :math:`(u, i)` of

    .. math::
        -\frac{\cos(u, i)}{\tau} + \ln \sum_{j} \exp \frac{\cos(u, j)}{\tau},

    where all pairs share the sampled items :math:`j`. The second term depends on the
    user alone, so it is computed once a user.

    Args:
        user_embedding (torch.Tensor): The final embeddings of all users.
        item_embedding (torch.Tensor): The final embeddings of all items.
        edge_label_index (torch.Tensor): The observed pairs.
        neg_index (torch.Tensor): The sampled items.
        temperature (float, optional): :math:`\tau`. (default: :obj:`0.1`)
        edge_weight (torch.Tensor, optional): Each pair's weight in the mean.
            (default: :obj:`None`)
    """
    check_number("temperature", temperature, positive=True)
    distinct, place = edge_label_index[0].unique(return_inverse=True)
    # In half precision, most of the sampled items' gradients would round to 0.
    dtype = torch.promote_types(user_embedding.dtype, torch.float32)
    with without_autocast(user_embedding.device):
        users = normalize(user_embedding[distinct].to(dtype)) / temperature
        items = normalize(item_embedding.to(dtype))
        losses = (users @ items[neg_index].T).logsumexp(1)[place]
        losses = losses - torch.linalg.vecdot(users[place], items[edge_label_index[1]])
    if edge_weight is None:
        return losses.mean()
    return (losses * edge_weight).sum() / edge_weight.sum()

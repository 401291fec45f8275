"""The lists by which a torch module is validated."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.topk import ListRequest
from torch_geometric_cagcn.utils.modules import in_mode
from torch_geometric_cagcn.utils.relations import interaction_type
from torch_geometric_cagcn.utils.stores import edges_of, size_of


@torch.no_grad()
def lists_of_module(model: Any, data: HeteroData, k: int, users: Tensor) -> Tensor:
    """The lists of a model in evaluation mode: by its own ``recommend`` if it has one,
    and otherwise by the inner products of its ``get_embedding``.
    """
    edge_type = interaction_type(data, getattr(model, "edge_type", None))
    edges, size = edges_of(data[edge_type]), size_of(data, edge_type)
    options: dict[str, Any] = {
        "src_index": users.to(edges.device),
        "k": min(k, size[1]),
    }
    with in_mode(model, training=False):
        if hasattr(model, "recommend"):
            return model.recommend(data, **options)[0]
        user_table, item_table = model.get_embedding(data)
    seen = Csr.from_edges(edges, (len(user_table), len(item_table)))[0]
    return ListRequest(seen, **options).by_embeddings(user_table, item_table)[0]

"""Negatives for link prediction."""

import torch
from torch import Tensor
from torch_geometric.data import Data

from torch_geometric_cagcn.errors import InputError, check_choice, check_integer
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.utils.labels import positive_pairs
from torch_geometric_cagcn.utils.negative_edges import (
    num_negative_pairs,
    sample_negative_keys,
)
from torch_geometric_cagcn.utils.stores import edges_of
from torch_geometric_cagcn.utils.undirected import (
    check_homogeneous,
    checked_pairs,
    pair_keys,
    pairs_of_keys,
)


@on_host()
def sample_non_edges(
    data: Data,
    count: int,
    by: str = "degree",
    avoid: Tensor | None = None,
    seed: int = 0,
) -> Tensor:
    r"""Distinct pairs of different nodes that are not an edge in either direction, as a
    tensor of shape :obj:`[2, count]`. The held-out edges of :obj:`data`, in its
    :obj:`edge_label_index`, are avoided too.

    Args:
        data (Data): The graph.
        count (int): The number of pairs.
        by (str, optional): :obj:`"degree"` draws both ends by their degree in
            :obj:`data`, so that a model gains nothing by favouring hubs. A node without
            edges is never drawn. :obj:`"uniform"` draws them uniformly.
            (default: :obj:`"degree"`)
        avoid (torch.Tensor, optional): Further pairs to avoid, such as the edges of
            another part of the split. (default: :obj:`None`)
        seed (int, optional): Decides the pairs. (default: :obj:`0`)
    """
    check_homogeneous(data)
    check_integer("count", count, minimum=0)
    check_integer("seed", seed, minimum=0)
    check_choice("by", by, ("degree", "uniform"))
    edges, num_nodes = edges_of(data), data.num_nodes

    def keys_of(name: str, pairs: Tensor | None) -> Tensor:
        if pairs is None:
            return torch.empty(0, dtype=torch.long)
        pairs = checked_pairs(name, pairs, num_nodes)
        return pair_keys(pairs[:, pairs[0] != pairs[1]], num_nodes).unique()

    own = keys_of("edge_index", edges)
    others = keys_of("edge_label_index", positive_pairs(data)), keys_of("avoid", avoid)
    taken = torch.cat([own, *others]).unique()
    weight = torch.ones(num_nodes).long()
    if by == "degree":
        weight = pairs_of_keys(own, num_nodes).flatten().bincount(minlength=num_nodes)
    if count > (free := num_negative_pairs(taken, weight)):
        among = " between nodes that have edges" if by == "degree" else ""
        raise InputError(f"The graph has only {free:,} non-edges{among}; ask for fewer")
    generator = torch.Generator().manual_seed(seed)
    pairs = pairs_of_keys(
        sample_negative_keys(taken, weight, count, generator), num_nodes
    )
    is_turned = torch.rand(count, generator=generator) < 0.5
    return pairs.flip(0).where(is_turned, pairs).to(edges.device)

"""Negatives for link prediction."""

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.errors import InputError, check_choice, check_integer, warn
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.utils.labels import positive_pairs
from torch_geometric_cagcn.utils.link_graph import LinkGraph, LinkRelation
from torch_geometric_cagcn.utils.negative_edges import (
    num_negative_pairs,
    sample_negative_keys,
)
from torch_geometric_cagcn.utils.relations import EdgeType
from torch_geometric_cagcn.utils.stores import edges_of


@on_host()
def sample_non_edges(
    data: Data | HeteroData,
    count: int,
    by: str = "degree",
    avoid: Tensor | None = None,
    seed: int = 0,
    *,
    edge_type: EdgeType | None = None,
    directed: bool = False,
) -> Tensor:
    r"""Distinct :doc:`possible pairs </links>` that are not edges, as a tensor of shape
    :obj:`[2, count]`. The held-out edges of :obj:`data`, in its
    :obj:`edge_label_index`, are avoided too.

    A node with no edge, held out or not, and no features is never drawn, since it may
    be a gap in the numbering. A warning counts those.

    Args:
        data (Data or HeteroData): The graph.
        count (int): The number of pairs.
        by (str, optional): :obj:`"degree"` draws both ends by their degree in
            :obj:`data`, so that a model gains nothing by favouring hubs.
            :obj:`"uniform"` draws them uniformly. (default: :obj:`"degree"`)
        avoid (torch.Tensor, optional): Further pairs to avoid, such as the edges of
            another part of the split. (default: :obj:`None`)
        seed (int, optional): Decides the pairs. (default: :obj:`0`)
        edge_type ((str, str, str), optional): The relation, if the graph has several.
            (default: :obj:`None`)
        directed (bool, optional): Whether the reverse of an edge is a non-edge.
            (default: :obj:`False`)
    """
    check_integer("count", count, minimum=0)
    check_integer("seed", seed, minimum=0)
    check_choice("by", by, ("degree", "uniform"))
    relation = LinkRelation.of(data, edge_type)
    store = relation.store(data)
    edges = relation.numbered("edge_index", edges_of(store))
    others = {"edge_label_index": positive_pairs(store), "avoid": avoid}
    parts = [
        relation.numbered(n, each) for n, each in others.items() if each is not None
    ]
    known = torch.cat([edges, *parts], dim=1)
    possible = relation.possible_pairs(data, known, directed)
    taken = LinkGraph.of(possible, known).keys

    if by == "degree":
        ends = possible.pairs(LinkGraph.of(possible, edges).keys)
        weight = ends.flatten().bincount(minlength=possible.num_nodes)
    else:
        weight = relation.is_used(data, known).long()
        if unused := int((weight == 0).sum()):
            warn(
                f"{unused:,} of the {len(weight):,} nodes have no edge and no "
                "features, and are left out of the negatives; to draw them, give the "
                "graph an 'x'"
            )
    if count > (free := num_negative_pairs(possible, taken, weight)):
        among = "" if weight.all() else " between nodes that have edges"
        raise InputError(f"The graph has only {free:,} non-edges{among}; ask for fewer")
    generator = torch.Generator().manual_seed(seed)
    pairs = possible.pairs(
        sample_negative_keys(possible, taken, weight, count, generator)
    )
    if relation.has_two_types:
        pairs[1] -= relation.offset
    elif not directed:
        pairs = pairs.flip(0).where(torch.rand(count, generator=generator) < 0.5, pairs)
    return pairs.to(edges_of(store).device)

"""The gate's factors on a graph of users and items that are numbered together."""

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.gate.inputs import Edges
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS, GateNetwork
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.indexing import take
from torch_geometric_cagcn.utils.cache import is_cacheable
from torch_geometric_cagcn.utils.prepared import PreparedGraph


def joint_factors(
    network: GateNetwork, features: str, graph: PreparedGraph, num_users: int
) -> Tensor:
    """The factor of each edge of ``graph``, cached unless the network is training."""

    def inputs_and_places() -> tuple[Tensor, Tensor, Tensor]:
        source, target = graph.edge_index
        users, items = graph.edge_index.aminmax(dim=0)
        size = num_users, graph.size[0] - num_users
        pairs, pair = Csr.from_edges(torch.stack([users, items - num_users]), size)
        if len(graph.pattern.col) != 2 * len(pairs.col):
            raise InputError(
                "A model with a gate needs each edge in both directions; to drop edges "
                "from one alone, set its 'cir_gate' to None"
            )
        column = torch.where(source < target, INTO_ITEMS, INTO_USERS)
        return Edges(pairs).inputs(features), pair, column

    def factors(inputs: Tensor, pair: Tensor, column: Tensor) -> Tensor:
        return take(network(inputs).flatten(), 2 * pair + column)

    if not is_cacheable(*network.parameters()):
        key = ["gate inputs", features, num_users]
        return factors(*graph.cache.get(key, inputs_and_places))
    key = ["gate factors", num_users, *network.state_dict().values()]
    return graph.cache.get(key, lambda: factors(*inputs_and_places()))

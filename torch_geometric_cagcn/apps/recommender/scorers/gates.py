"""A scorer's gate. It is only the network, since serving does not import PyG."""

from torch import Tensor

from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.utils.modules import sub_state_dict


def gate_factors(gate: GateNetwork, features: str, edges: Edges) -> Tensor:
    return gate.to(edges.pairs.col.device)(edges.inputs(features))


def gate_weights(gate: GateNetwork | None) -> Weights:
    if gate is None:
        return {}
    return {f"gate/{name}": each for name, each in gate.state_dict().items()}


def gate_among(weights: Weights, features: str) -> GateNetwork | None:
    if not (own := sub_state_dict("gate/", weights)):
        return None
    gate = GateNetwork(len(INPUTS[features]))
    gate.load_state_dict(own)
    return gate


def saved_gate(state: SavedState, features: str) -> GateNetwork | None:
    if "gate/mean" not in state:
        return None
    gate = GateNetwork(len(INPUTS[features]))
    state.part("gate").load_into(gate)
    return gate

"""A scorer's gate, among its weights and in its saved state."""

from torch_geometric_cagcn.data.saved_state import SavedState
from torch_geometric_cagcn.recommender.scorers.base import Weights
from torch_geometric_cagcn.storage import under
from torch_geometric_cagcn.transforms import CIRGate


def gate_weights(gate: CIRGate | None) -> Weights:
    if gate is None:
        return {}
    return {f"gate/{name}": each for name, each in gate.network.state_dict().items()}


def gate_among(weights: Weights, features: str) -> CIRGate | None:
    if not (own := under("gate/", weights)):
        return None
    gate = CIRGate(features)
    gate.network.load_state_dict(own)
    return gate


def saved_gate(state: SavedState, features: str) -> CIRGate | None:
    if "gate/mean" not in state:
        return None
    shapes = {n: each.shape for n, each in gate_weights(CIRGate(features)).items()}
    return gate_among({n: state.floats(n, *shapes[n]) for n in shapes}, features)

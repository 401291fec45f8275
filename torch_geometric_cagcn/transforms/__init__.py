"""Graph transforms."""

from torch_geometric_cagcn.transforms.add_cir_features import AddCIRFeatures
from torch_geometric_cagcn.transforms.add_cir_weights import AddCIRWeights
from torch_geometric_cagcn.transforms.add_link_features import AddLinkFeatures
from torch_geometric_cagcn.transforms.cagcn_norm import CAGCNNorm
from torch_geometric_cagcn.transforms.cir_gate import CIRGate

__all__ = ["AddCIRFeatures", "AddCIRWeights", "AddLinkFeatures", "CAGCNNorm", "CIRGate"]

"""Graph transforms."""

from torch_geometric_cagcn.transforms.add_cir_features import AddCIRFeatures
from torch_geometric_cagcn.transforms.add_cir_weights import AddCIRWeights

__all__ = ["AddCIRFeatures", "AddCIRWeights"]

"""CAGCN graph recommenders and degree-bias audits for PyTorch Geometric."""

from typing import TYPE_CHECKING

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.lazy import lazy_names

if TYPE_CHECKING:
    from torch_geometric_cagcn.nn import CAGCN, CAGCNConv, cagcn_norm
    from torch_geometric_cagcn.recommender import Recommender
    from torch_geometric_cagcn.transforms import AddCIRWeights

__version__ = "0.1.0"
__all__ = [
    "CAGCN",
    "AddCIRWeights",
    "CAGCNConv",
    "InputError",
    "Recommender",
    "cagcn_norm",
]

# Loaded on first use, so that `cagcn --help` does not wait for torch.
_HOMES = {
    "AddCIRWeights": "transforms",
    "CAGCN": "nn",
    "CAGCNConv": "nn",
    "cagcn_norm": "nn",
    "Recommender": "recommender",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)

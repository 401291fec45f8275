"""CAGCN graph recommenders and degree-bias audits for PyTorch Geometric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from torch_geometric_cagcn.errors import InputError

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


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""The public path of comparisons, which fit recommenders and so are an application."""

from torch_geometric_cagcn.apps.compare.compare import compare
from torch_geometric_cagcn.apps.compare.comparison import Comparison

__all__ = ["Comparison", "compare"]

"""Link prediction on an undirected graph."""

from torch_geometric_cagcn.links.predictor import LinkPredictor

__all__ = ["LinkPredictor"]

"""Layers, models and losses."""

from torch_geometric_cagcn.nn.cagcn import CAGCN
from torch_geometric_cagcn.nn.cagcn_conv import CAGCNConv
from torch_geometric_cagcn.nn.light_cagcn import LightCAGCN
from torch_geometric_cagcn.nn.losses import bpr_loss, sampled_softmax_loss
from torch_geometric_cagcn.nn.norm import cagcn_norm
from torch_geometric_cagcn.nn.path_score import PathScore

__all__ = [
    "CAGCN",
    "CAGCNConv",
    "LightCAGCN",
    "PathScore",
    "bpr_loss",
    "cagcn_norm",
    "sampled_softmax_loss",
]

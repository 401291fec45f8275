from .cagcn import CAGCN as CAGCN
from .cagcn_conv import CAGCNConv as CAGCNConv
from .light_cagcn import LightCAGCN as LightCAGCN
from .losses import bpr_loss as bpr_loss
from .losses import sampled_softmax_loss as sampled_softmax_loss
from .norm import cagcn_norm as cagcn_norm
from .path_score import PathScore as PathScore

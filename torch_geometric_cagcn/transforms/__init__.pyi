from .add_cir_features import AddCIRFeatures as AddCIRFeatures
from .add_cir_weights import AddCIRWeights as AddCIRWeights
from .cagcn_norm import CAGCNNorm as CAGCNNorm
from .cir_gate import CIRGate as CIRGate
from .scale_sampled_edges import ScaleSampledEdges as ScaleSampledEdges

from .apps.links import AddLinkFeatures as AddLinkFeatures
from .apps.links import LinkPredictor as LinkPredictor
from .apps.recommender import Recommender as Recommender
from .errors import InputError as InputError
from .nn import CAGCN as CAGCN
from .nn import CAGCNConv as CAGCNConv
from .nn import LightCAGCN as LightCAGCN
from .nn import cagcn_norm as cagcn_norm
from .transforms import AddCIRFeatures as AddCIRFeatures
from .transforms import AddCIRWeights as AddCIRWeights
from .transforms import CAGCNNorm as CAGCNNorm
from .transforms import CIRGate as CIRGate
from .transforms import ScaleSampledEdges as ScaleSampledEdges

__version__: str

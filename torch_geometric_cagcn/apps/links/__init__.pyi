from .features import AddLinkFeatures as AddLinkFeatures
from .predictor import LinkPredictor as LinkPredictor

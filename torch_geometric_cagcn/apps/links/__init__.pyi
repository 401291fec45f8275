from .predictor import LinkPredictor as LinkPredictor
from .transform import AddLinkFeatures as AddLinkFeatures

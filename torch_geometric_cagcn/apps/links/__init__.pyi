from .add_link_features import AddLinkFeatures as AddLinkFeatures
from .predictor import LinkPredictor as LinkPredictor

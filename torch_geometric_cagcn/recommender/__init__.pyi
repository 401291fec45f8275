from .recommender import Recommender as Recommender
from .tuning.presets import PRESETS as PRESETS
from .tuning.settings import Settings as Settings

from torch_geometric_cagcn.config.presets import PRESETS as PRESETS
from torch_geometric_cagcn.config.settings import Settings as Settings
from torch_geometric_cagcn.config.training import TrainSettings as TrainSettings

from .trainer import Trainer as Trainer

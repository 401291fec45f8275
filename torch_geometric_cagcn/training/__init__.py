"""Training: settings, presets, the trainer and the search around it."""

from torch_geometric_cagcn.training.presets import PRESETS
from torch_geometric_cagcn.training.settings import Settings, TrainSettings
from torch_geometric_cagcn.training.trainer import Trainer

__all__ = ["PRESETS", "Settings", "TrainSettings", "Trainer"]

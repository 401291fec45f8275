"""Training one torch module that gives user and item embeddings."""

import lazy_loader

from torch_geometric_cagcn.config.presets import PRESETS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.config.training import TrainSettings

__getattr__, __dir__, _ = lazy_loader.attach(
    __name__, submod_attrs={"trainer": ["Trainer"]}
)
__all__ = ["PRESETS", "Settings", "TrainSettings", "Trainer"]

"""Training one torch module that gives user and item embeddings."""

from importlib import import_module
from typing import Any

import lazy_loader

_find, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)
__all__ = ["PRESETS", "Settings", "TrainSettings", "Trainer"]


def __getattr__(name: str) -> Any:
    if name in ("PRESETS", "Settings"):  # The recommender's; release 0.1 had them here.
        return getattr(import_module("torch_geometric_cagcn.recommender"), name)
    return _find(name)

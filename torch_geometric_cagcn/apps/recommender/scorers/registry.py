"""From the name of a scorer to its class: the ``SCORER`` of the module of that name."""

from importlib import import_module
from typing import Any

from torch_geometric_cagcn.apps.recommender.scorers.base import Cost, Degrees, Scorer
from torch_geometric_cagcn.config.scorers import SCORERS
from torch_geometric_cagcn.config.settings import Settings

_TYPES = {name: import_module(f".{name}", __package__).SCORER for name in SCORERS}


def scorer_type(name: str, config: Any) -> type[Scorer]:
    return _TYPES[name].variant(config)


def cost_of(name: str, degrees: Degrees, settings: Settings) -> Cost:
    return scorer_type(name, settings.config_of(name)).cost(degrees, settings)

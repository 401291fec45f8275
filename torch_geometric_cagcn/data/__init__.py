"""From files and frames to graphs: reading, ids, splits and data sets."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch_geometric_cagcn.data.graph import interaction_graph
    from torch_geometric_cagcn.data.splits import (
        GivenSplit,
        LeaveLastOutSplit,
        RandomUserSplit,
        TemporalSplit,
    )
    from torch_geometric_cagcn.data.synthetic import synthetic_graph

__all__ = [
    "GivenSplit",
    "LeaveLastOutSplit",
    "RandomUserSplit",
    "TemporalSplit",
    "interaction_graph",
    "synthetic_graph",
]

# Loaded on first use: reading a file needs no torch, and a split needs no pandas.
_HOMES = {
    "GivenSplit": "splits",
    "LeaveLastOutSplit": "splits",
    "RandomUserSplit": "splits",
    "TemporalSplit": "splits",
    "interaction_graph": "graph",
    "synthetic_graph": "synthetic",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

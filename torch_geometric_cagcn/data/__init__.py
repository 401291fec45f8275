"""From files and frames to graphs: reading, ids, splits and data sets."""

from typing import TYPE_CHECKING

from torch_geometric_cagcn.lazy import lazy_names

if TYPE_CHECKING:
    from torch_geometric_cagcn.data.benchmarks import BENCHMARKS, load_benchmark
    from torch_geometric_cagcn.data.dataset import BenchmarkDataset
    from torch_geometric_cagcn.data.given_split import GivenSplit
    from torch_geometric_cagcn.data.graph import interaction_graph
    from torch_geometric_cagcn.data.ids import match_ids
    from torch_geometric_cagcn.data.interactions import Interactions, align
    from torch_geometric_cagcn.data.ranked_lists import read_ranked_lists
    from torch_geometric_cagcn.data.reading import read_interactions
    from torch_geometric_cagcn.data.splits import (
        LeaveLastOutSplit,
        RandomUserSplit,
        TemporalSplit,
    )
    from torch_geometric_cagcn.data.synthetic import synthetic_graph
    from torch_geometric_cagcn.data.titles import read_titles
    from torch_geometric_cagcn.data.writing import write_csv

__all__ = [
    "BENCHMARKS",
    "BenchmarkDataset",
    "GivenSplit",
    "Interactions",
    "LeaveLastOutSplit",
    "RandomUserSplit",
    "TemporalSplit",
    "align",
    "interaction_graph",
    "load_benchmark",
    "match_ids",
    "read_interactions",
    "read_ranked_lists",
    "read_titles",
    "synthetic_graph",
    "write_csv",
]

# Loaded on first use: reading a file needs no torch, and a split needs no pandas.
_HOMES = {
    "BENCHMARKS": "benchmarks",
    "BenchmarkDataset": "dataset",
    "GivenSplit": "given_split",
    "Interactions": "interactions",
    "LeaveLastOutSplit": "splits",
    "RandomUserSplit": "splits",
    "TemporalSplit": "splits",
    "align": "interactions",
    "interaction_graph": "graph",
    "load_benchmark": "benchmarks",
    "match_ids": "ids",
    "read_interactions": "reading",
    "read_ranked_lists": "ranked_lists",
    "read_titles": "titles",
    "synthetic_graph": "synthetic",
    "write_csv": "writing",
}
__getattr__, __dir__ = lazy_names(__name__, _HOMES)

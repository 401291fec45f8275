"""The link prediction benchmarks, each on its published protocol."""

import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.datasets import Planetoid
from torch_geometric.utils import remove_self_loops, to_undirected

from torch_geometric_cagcn.data import sample_non_edges

SMALL = ("usair", "ns", "celegans", "power")
CITATIONS = ("Cora", "CiteSeer")
FIXED = ("heart-citeseer", "ogbl-ddi")


class Task(NamedTuple):
    """``negatives`` has pairs of shape ``[2, m]``, or ``[2, positives, m]``."""

    train: Data
    positives: Tensor
    negatives: dict[str, Tensor]
    metric: str


def load_task(name: str, root: Path, seed: int = 0, part: str = "test") -> Task:
    """``part`` is ``"test"`` or ``"valid"``. Neither is ever in the graph."""
    if name in FIXED:
        return _fixed_task(name, root, part)
    if name in CITATIONS:
        whole = _planetoid(name, root)
    else:
        edges = torch.from_numpy(np.loadtxt(root / "links" / f"{name}.txt", np.int64)).T
        whole = Data(edge_index=to_undirected(edges), num_nodes=int(edges.max()) + 1)
    edges = whole.edge_index[:, whole.edge_index[0] < whole.edge_index[1]]
    count = edges.size(1)
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    test, valid, train = edges[:, order].tensor_split([count // 5, 3 * count // 10], 1)
    drawn = sample_non_edges(whole, 2 * test.size(1), "uniform", seed=seed).chunk(2, 1)
    graph = Data(whole.x, to_undirected(train), num_nodes=whole.num_nodes)
    metric = "hits@100" if name in CITATIONS else "hits@50"
    if part == "test":
        return Task(graph, test, {"": drawn[0]}, metric)
    return Task(graph, valid, {"": drawn[1]}, metric)


def _fixed_task(name: str, root: Path, part: str) -> Task:
    file = np.load(root / "links" / f"{name}.npz")

    def pairs(key: str) -> Tensor:
        return torch.from_numpy(file[key]).long().movedim(-1, 0)

    edges = to_undirected(remove_self_loops(pairs("train"))[0])
    positives, negatives = pairs(f"{part}_pos"), {"": pairs(f"{part}_neg")}
    if name == "ogbl-ddi":
        return Task(
            Data(edge_index=edges, num_nodes=4267), positives, negatives, "hits@20"
        )
    negatives[", hard"] = pairs(f"{part}_hard")
    return Task(
        Data(_planetoid("CiteSeer", root).x, edges), positives, negatives, "mrr"
    )


def _planetoid(name: str, root: Path) -> Data:
    with tempfile.TemporaryDirectory() as folder:  # PyG writes beside the raw files.
        shutil.copytree(root / "planetoid" / name / "raw", Path(folder, name, "raw"))
        return Planetoid(folder, name)[0]

"""How a job runs, as opposed to what it computes."""

from dataclasses import dataclass, field
from typing import Any

import torch

from torch_geometric_cagcn.apps.recommender.scorers.graph import Content, Graph
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.training.store import RunStore


@dataclass(frozen=True)
class JobOptions:
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    progress: bool = False
    module: Any = None
    trainer_options: dict[str, Any] = field(default_factory=dict)
    audit: bool = True
    search: bool = True  # Otherwise `tune` only says which scorers to build.
    cluster: Cluster = ONE_PROCESS
    store: RunStore = field(default_factory=RunStore)
    content: Content | None = None

    def graph(self, log: Log) -> Graph:
        return Graph(log, self.device, self.cluster, self.progress, self.content)

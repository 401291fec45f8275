"""Rough costs of a run, from the sizes of its graph.

They scale the search, and refuse a run that cannot fit. No clock is read here, so the
same data and seed give the same search on any machine.
"""

import logging
from dataclasses import replace
from pathlib import Path

import psutil
import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.settings import Settings

logger = logging.getLogger(__name__)

# A step is about one read from the processor's cache; a laptop makes 1e9 a second.
_SEARCH_STEPS = 2e11
_PATH_STEPS = 2e11
_JACCARD_STEPS = 2e10

_BYTES_PER_EDGE = 200
_TABLES = 7  # In training: weights, best weights, two moments, and a step's buffers.


def affordable_runs(data: HeteroData, settings: Settings) -> int:
    """How many sets of embeddings a search may train."""
    users, items = _degrees(data)
    edges, nodes = float(users.sum()), len(users) + len(items)
    product = (4 * edges * settings.num_layers + 40 * nodes) / 10
    if settings.loss == "bpr":
        epoch = product * edges / settings.batch_size
    else:
        logits = len(users) * settings.num_negatives / 16
        epoch = product * settings.steps_per_epoch + logits
    return max(
        int(_SEARCH_STEPS / (epoch * settings.embedding_dim * settings.epochs)), 1
    )


def is_cir_cheap(data: HeteroData, settings: Settings) -> bool:
    """Whether the search may try this metric. One that was asked for always runs."""
    if settings.metric != "jc" or "metric" not in settings.tune:
        return True
    return sum(float(side.square().sum()) for side in _degrees(data)) <= _JACCARD_STEPS


def without_costly_parts(data: HeteroData, settings: Settings) -> Settings:
    """Leaves out what the search was free to choose, but this graph makes too slow."""
    if not is_cir_cheap(data, settings):
        settings = replace(settings, metric="sc")
    if "blend" in settings.tune and _path_steps(data) > _PATH_STEPS:
        logger.warning("This graph is too large for the path score; --blend forces it")
        tune = tuple(name for name in settings.tune if name != "blend")
        settings = replace(settings, blend=0.0, tune=tune)
    return settings


def check_memory(
    data: HeteroData, settings: Settings, device: torch.device, share: float = 1.0
) -> None:
    """``share`` is the part of the embedding columns that this process trains."""
    needed = data[USER_TO_ITEM].num_edges * _BYTES_PER_EDGE
    if settings.blend < 1:
        needed += data.num_nodes * settings.embedding_dim * 4 * (2 + share * _TABLES)
    if needed > (limit := _memory_limit(device)):
        raise InputError(
            f"This run needs about {needed / 1e9:,.1f} GB, and {limit / 1e9:,.1f} GB "
            "can be had; lower --embedding-dim, or thin the data with --k-core"
        )


def _path_steps(data: HeteroData) -> float:
    """To score every user: their items' users' items, and the whole graph at most."""
    (user, item), (users, items) = data[USER_TO_ITEM].edge_index.cpu(), _degrees(data)
    per_item = torch.zeros_like(items).index_add_(0, item, users[user])
    per_user = torch.zeros_like(users).index_add_(0, user, per_item[item])
    return float(per_user.clamp(max=len(user)).sum()) + len(users) * float(len(items))


def _degrees(data: HeteroData) -> tuple[Tensor, Tensor]:
    user, item = data[USER_TO_ITEM].edge_index.cpu()
    users = user.bincount(minlength=data["user"].num_nodes)
    return users.double(), item.bincount(minlength=data["item"].num_nodes).double()


def _memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    container = Path("/sys/fs/cgroup/memory.max")
    if container.is_file() and (text := container.read_text().strip()).isdecimal():
        limits.append(int(text))
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(cap - process.memory_info().vms, 0))
    return min(limits)

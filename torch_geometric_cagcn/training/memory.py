"""Refusing a run that cannot fit in memory."""

from pathlib import Path

import psutil
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.settings import Settings

_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")  # cgroup v2 and v1.
_BYTES_PER_EDGE = 200
_TABLES = 7  # In training: weights, best weights, two moments, and a step's buffers.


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


def _memory_limit(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    for name in _CONTAINER_LIMITS:
        file = Path("/sys/fs/cgroup", name)
        if file.is_file() and (text := file.read_text().strip()).isdecimal():
            limits.append(int(text))
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(cap - process.memory_info().vms, 0))
    return min(limits)

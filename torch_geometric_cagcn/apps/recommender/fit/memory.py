"""How much memory a run can have."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
import torch

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit(device: torch.device) -> int:
    """In bytes: a GPU's own, or the least of the machine's and the process's limits."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    for file in _cgroup_files():
        if file.is_file() and (text := file.read_text().strip()).isdecimal():
            limits.append(int(text))
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(cap - process.memory_info().vms, 0))
    return min(limits)


def _cgroup_files() -> Iterator[Path]:
    """Where limits may stand: in this process's group, and in each one around it."""
    if not _OWN_CGROUPS.is_file():
        return
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controllers, name = line.split(":", 2)
        group = PurePosixPath(name.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:  # cgroup v2
                yield _CGROUP_ROOT / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUP_ROOT / "memory" / level / "memory.limit_in_bytes"

"""The device that a user names, and the ranks of ``torchrun``."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from torch_geometric_cagcn.cluster import Cluster
from torch_geometric_cagcn.errors import InputError

# If one of gloo's two threads drops the last reference to a tensor, it needs the GIL,
# which `destroy_process_group` of torch 2.5 holds while it waits for that thread.
_IN_USE: dict[int, Any] = {}


def _keep_alive(*tensors: Tensor) -> None:
    """Holds the tensors of a collective for as long as gloo may refer to them."""
    _IN_USE.update({id(tensor): tensor for tensor in tensors})
    for key in [key for key, tensor in _IN_USE.items() if tensor._use_count() == 1]:
        del _IN_USE[key]


class ProcessGroup(Cluster):
    """The ranks of ``torch.distributed``, which exchange tensors on ``device``."""

    def __init__(self, device: torch.device) -> None:
        if not (dist.is_available() and dist.is_initialized()):
            raise InputError(
                "'distributed' needs 'torch.distributed.init_process_group()'"
            )
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.device = device

    def sum(self, tensor: Tensor) -> Tensor:
        total = tensor.to(self.device)
        dist.all_reduce(total)
        _keep_alive(total)
        return total.to(tensor.device)

    def exchange(self, parts: Tensor) -> Tensor:
        sent = parts.to(self.device).contiguous()
        dist.all_to_all_single(received := torch.empty_like(sent), sent)
        _keep_alive(sent, received)
        return received.to(parts.device)


@contextmanager
def joined(device: str) -> Iterator[tuple[str, int | None]]:
    """Joins the group that ``torchrun`` set up, if it did.

    Yields this process's device, and its rank or else ``None``.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE") == "1":
        yield device, None
        return
    uses_gpus = device.startswith("cuda") and torch.cuda.is_available()
    if uses_gpus:
        if device != "cuda":
            raise InputError(
                f"Under torchrun each rank takes its own GPU, so {device!r} cannot be "
                "used; pass 'cuda', and choose GPUs with CUDA_VISIBLE_DEVICES"
            )
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    # This module keeps the current group in default arguments, so import it before
    # there is one. Otherwise gloo's threads never end, and may abort Python's exit.
    importlib.import_module("torch.distributed.nn")
    dist.init_process_group("nccl" if uses_gpus else "gloo")
    try:
        yield device, dist.get_rank()
    finally:
        dist.destroy_process_group()
        _IN_USE.clear()


def as_device(name: str | torch.device) -> torch.device:
    """The device of that name, if tensors can be put on it and read back."""
    try:
        return torch.zeros(1, device=name).cpu().to(name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0][:100]
        raise InputError(
            f"Cannot use the device {name!r} ({cause}); try 'cpu'"
        ) from error

"""Starting a kernel on the device of its tensors."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import block_size

_PROGRAMS_PER_PROCESSOR = 16
_INTERPRETED_PROGRAMS = 3


def launch(kernel: Any, grid: tuple[int, ...], *args: Any, **constants: Any) -> None:
    """The tensors that the kernel writes must be contiguous."""
    if 0 in grid:
        return
    args = tuple(a.detach().contiguous() if isinstance(a, Tensor) else a for a in args)
    with torch.cuda.device(args[0].device) if args[0].is_cuda else nullcontext():
        kernel[grid](*args, **constants)


def num_programs(like: Tensor, num_tasks: int, bytes_each: int) -> int:
    """Enough to fill the device, as far as each can have its own scratch."""
    wanted = _INTERPRETED_PROGRAMS
    if like.is_cuda:
        processors = torch.cuda.get_device_properties(like.device).multi_processor_count
        wanted = _PROGRAMS_PER_PROCESSOR * processors
    return min(wanted, num_tasks, block_size(like.device, wanted, max(bytes_each, 1)))

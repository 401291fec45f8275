"""What the back ends share: devices, memory, and launching the CPU's kernels."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu import threads
from torch_geometric_cagcn.ops.dispatch import Operation

Report = Callable[[float], None]  # Takes the fraction of the work that is done.

DEVICE_BLOCK_BYTES = 2**30  # The same on every card, so that results are too.
_LARGE_BYTES = 2**22
_CACHE_LINE = 64

kernel_threads = ContextVar("kernel_threads", default=0)


def without_autocast(device: torch.device) -> AbstractContextManager:
    """Disables autocast, which the kernels ignore, so that a result has the dtype of
    its input on every back end.
    """
    kind = device.type
    if torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind):
        return torch.autocast(kind, enabled=False)
    return nullcontext()


@contextmanager
def on_host() -> Iterator[None]:
    """Makes the CPU torch's default device, for code that names every other one."""
    is_cpu = torch.get_default_device().type == "cpu"  # The mode slows every call.
    with nullcontext() if is_cpu else torch.device("cpu"):
        yield


def supports_float64(device: torch.device) -> bool:
    """Apple's GPUs, and some of Intel's, have no double precision."""
    return device.type in ("cpu", "cuda")


def supports_async_assert(tensor: Tensor) -> bool:
    """Whether reading it would sync the device, and ``torch._assert_async`` not."""
    return tensor.device.type not in ("cpu", "mps")


def as_precise(tensor: Tensor) -> Tensor:
    """In double precision, unless the device may have none."""
    return tensor.double() if supports_float64(tensor.device) else tensor.float()


def block_size(device: torch.device, on_cpu: int, bytes_each: int) -> int:
    """The items in one block of work, each of which holds ``bytes_each`` at the peak.

    A CPU gains from its caches, but an accelerator idles between small blocks.
    """
    return on_cpu if device.type == "cpu" else max(DEVICE_BLOCK_BYTES // bytes_each, 1)


@Operation
def empty(like: Tensor, *shape: int) -> Tensor:
    """``like.new_empty(shape)``, in large pages where the kernels will use it."""
    return like.new_empty(shape)


@empty.compiled
def _empty_cpu(like: Tensor, *shape: int) -> Tensor:
    """NumPy asks the system for huge pages and torch does not. They make a large table
    much quicker to touch first, and to read at random.
    """
    size = math.prod(shape) * like.element_size()
    if size < _LARGE_BYTES:
        return like.new_empty(shape)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    aligned_start = -memory.ctypes.data % _CACHE_LINE
    memory = memory[aligned_start : aligned_start + size]
    kind = like.detach().new_empty(0).numpy().dtype
    return torch.from_numpy(memory.view(kind).reshape(shape))


def call(kernel: Callable[..., Any], *args: Any) -> Any:
    """Runs a serial kernel on tensors. Those that it writes must be contiguous."""
    return kernel(*map(_as_array, args))


def launch(
    kernel: Callable[..., None],
    spans: np.ndarray,
    *args: Any,
    on_progress: Report | None = None,
) -> None:
    """Like :func:`call`, for a parallel kernel, with as many threads as torch uses."""
    threads.run(
        kernel,
        spans,
        *map(_as_array, args),
        num_threads=kernel_threads.get() or torch.get_num_threads(),
        on_progress=on_progress,
    )


@lru_cache(maxsize=32)  # Single-user requests repeat the same few arguments.
def chunks(total: int, size: int) -> np.ndarray:
    """The spans of equal chunks, for :func:`launch`."""
    return _spans(np.append(np.arange(0, total, size, dtype=np.int64), total))


def chunks_by_work(cumulative: Tensor, work: int) -> np.ndarray:
    """The spans of chunks of about equal ``work``, given its running sum from 0."""
    sums = cumulative.cpu().numpy()
    if sums[-1] <= work:
        return np.array([[0, len(sums) - 1]], dtype=np.int64)
    inner = np.searchsorted(sums, np.arange(work, sums[-1], work, dtype=np.int64))
    return _spans(np.concatenate(([0], inner, [len(sums) - 1])))


def _spans(bounds: np.ndarray) -> np.ndarray:
    return np.column_stack([bounds[:-1], bounds[1:]])


def _as_array(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return tuple(map(_as_array, value)) if isinstance(value, tuple) else value
    array = value.contiguous().numpy(force=value.requires_grad)
    return array.view(np.uint32) if value.dtype is torch.int32 else array

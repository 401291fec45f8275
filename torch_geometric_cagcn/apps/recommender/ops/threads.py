"""Keeping torch's threads asleep during a small request."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from torch_geometric_cagcn.ops.backend import (
    kernel_threads,
)


@contextmanager
def serial_torch() -> Iterator[None]:
    """Runs torch on one thread, for operations too small to gain from more.

    The kernels keep their threads. The OpenMP limit applies to the calling thread only,
    whereas ``torch.set_num_threads`` would also affect other threads.
    """
    token = kernel_threads.set(kernel_threads.get() or torch.get_num_threads())
    try:
        with _openmp().limit(limits=1):
            yield
    finally:
        kernel_threads.reset(token)


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")

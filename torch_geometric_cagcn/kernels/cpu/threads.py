"""Running one kernel on several threads, which claim chunks from a shared queue.

Every output has one writer and a fixed order of summation, so results do not depend
on the number of threads.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from torch_geometric_cagcn.kernels.cpu.jit import linked

_POLL_SECONDS = 0.2
_MAX_THREADS = 1024


def run(
    kernel: Callable[..., None],
    spans: np.ndarray,
    *args: Any,
    num_threads: int,
    on_progress: Callable[[float], None] | None = None,
) -> None:
    """Calls ``kernel(queue, *args)`` on each thread, until all chunks are done.

    Each row of ``spans`` is a chunk's start and stop. With ``on_progress``, the
    calling thread runs no chunk: it reports the fraction of chunks started, and can be
    interrupted.
    """
    num_chunks = len(spans)
    queue = np.zeros(1 + spans.size, np.int64)
    queue[1:] = spans.ravel()
    num_workers = max(min(num_threads, num_chunks), 1)
    if num_chunks < 2:  # There is no progress to report.
        on_progress = None
    if on_progress is None:  # The calling thread works too.
        num_workers -= 1
    workers = [_pool().submit(kernel, queue, *args) for _ in range(num_workers)]
    try:
        if on_progress is None:
            kernel(queue, *args)
        else:
            while wait(workers, timeout=_POLL_SECONDS).not_done:
                on_progress(min(queue[0] / max(num_chunks, 1), 1.0))
    finally:
        queue[0] = num_chunks
        for worker in workers:
            worker.result()


@linked
def claim(queue: np.ndarray) -> tuple[int, int]:
    """The next free chunk as ``(start, stop)``, or ``(-1, -1)`` if none is left."""
    chunk = _increment_first(queue)
    num_chunks = (len(queue) - 1) // 2
    if chunk >= num_chunks:
        return -1, -1
    return queue[2 * chunk + 1], queue[2 * chunk + 2]


@intrinsic
def _increment_first(_: Any, array: Any) -> Any:
    """Atomically adds 1 to ``array[0]``, and returns the earlier value."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        one = context.get_constant(types.int64, 1)
        return builder.atomic_rmw("add", data, one, "monotonic")

    return types.int64(array), generate


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, "cagcn")  # Threads start on demand.


if hasattr(os, "register_at_fork"):  # A forked child has none of the pool's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)

"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit

from torch_geometric_cagcn.kernels.cpu import simd
from torch_geometric_cagcn.kernels.cpu.cache import KernelCache

# No `prange`: its OpenMP runtime kills forked loader workers and resets torch's thread
# count. Kernels release the GIL instead, and `threads.py` runs them in parallel.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}

# numba's cache notices changes in a kernel's own file, but not in the files whose code
# is compiled into every kernel. Their checksum therefore goes into each entry's name.
# So does the vector width, which NUMBA_CPU_NAME can hide from numba's own key.
_SHARED = (
    Path(__file__).with_name(f"{name}.py")
    for name in ("heap", "jit", "neighbours", "products", "simd", "threads")
)
_CHECKSUM = zlib.crc32(
    b"".join(path.read_bytes() for path in _SHARED if path.is_file())
    + str(simd.HAS_WIDE_REGISTERS).encode()
)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles on first call, and keeps the result on disk where that is possible."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = njit(**_OPTIONS)(function)
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it as it is.
        with suppress(RuntimeError):  # No writable cache folder.
            compiled._cache = KernelCache(function)
    return compiled


def inline(function: Callable[..., Any]) -> Any:
    """Compiles a helper that is inlined into the kernels that call it."""
    return njit(inline="always", **_OPTIONS)(function)


def linked(function: Callable[..., Any]) -> Any:
    """Like :func:`inline`, but compiled once for all calls, and inlined by LLVM. That
    is quicker for a helper with many callers or many branches.
    """
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)

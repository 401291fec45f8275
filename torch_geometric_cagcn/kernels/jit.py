"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# No `prange`: its OpenMP runtime kills forked loader workers and resets torch's thread
# count. Kernels release the GIL instead, and `threads.py` runs them side by side.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel(function: Callable[..., Any]) -> Any:
    """Compiles on first call, and keeps the result on disk where that is possible."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # No writable cache folder.
        return njit(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A part of other kernels, pasted into them so that the call costs nothing."""
    return njit(inline="always", **_OPTIONS)(function)

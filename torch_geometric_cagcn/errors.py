"""Errors and warnings for bad input, the checks that raise them, and lack of memory."""

import inspect
import math
import re
import warnings
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

from torch_geometric_cagcn.arguments import argument

# How torch, C++, the dynamic loader and Python's threads report running out of memory.
_LACK_OF_MEMORY = re.compile(
    "allocate memory|out of memory|bad_alloc|failed to map segment|start new thread"
    "|not enough memory|bad allocation|paging file is too small"  # On Windows.
    "|_ALLOC_FAILED",  # NVIDIA's libraries.
    re.IGNORECASE,
)
_LIBRARIES = ("torch_geometric_cagcn", "torch_geometric", "torch", "contextlib")
_GPU = re.compile(r"\b(CUDA|HIP|MPS|XPU)\b")


class InputError(ValueError):
    """An argument or a file cannot be used. The message names cause and cure."""


def warn(message: str) -> None:
    """A ``UserWarning`` that points at the user's line, however deep the call is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether ``error``, or one that led to it, says that memory ran out."""
    if error is None:
        return False
    is_from_system = isinstance(error, RuntimeError | OSError | ImportError)
    return (
        isinstance(error, MemoryError)
        or (is_from_system and bool(_LACK_OF_MEMORY.search(str(error))))
        or is_out_of_memory(error.__context__)
    )


def is_out_of_gpu_memory(error: BaseException | None) -> bool:
    if error is None or not is_out_of_memory(error):
        return False
    return bool(_GPU.search(str(error))) or is_out_of_gpu_memory(error.__context__)


def check_integer(name: str, value: Any, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < minimum:
        raise InputError(
            f"{argument(name)} must be an integer of at least {minimum} (got {value!r})"
        )


def check_number(name: str, value: Any, *, positive: bool = False) -> None:
    """Requires a finite number that is not negative or, if asked, above zero."""
    is_finite = isinstance(value, Real) and math.isfinite(value)
    if not is_finite or value < 0 or (positive and value == 0):
        bound = "above 0" if positive else "of at least 0"
        raise InputError(
            f"{argument(name)} must be a finite number {bound} (got {value!r})"
        )


def check_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{argument(name)} must be from 0 to 1 (got {value!r})")


def check_real(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{argument(name)} must be a finite number (got {value!r})")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{argument(name)} must be one of {listed} (got {value!r})")

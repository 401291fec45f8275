"""Which back end does an operation, on each device.

``portable`` is plain torch, and does everything anywhere. ``compiled`` is the numba
kernels, for the CPU. ``triton`` is the kernels of :mod:`.triton`, for NVIDIA's GPUs.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import update_wrapper
from importlib import import_module
from importlib.util import find_spec
from typing import Concatenate, Generic, ParamSpec, TypeVar

from torch import Tensor

from torch_geometric_cagcn.errors import InputError, check_choice

P = ParamSpec("P")
R = TypeVar("R")

BACKENDS = ("compiled", "portable", "triton")

# The operations of :mod:`.triton`, listed here so that Triton is imported only on use.
HAS_TRITON_FORM = frozenset({"multiply", "summarise_terms", "two_step_sums"})
# A Triton kernel belongs here once a real GPU has shown it right, and faster.
DEFAULT_ON_CUDA: frozenset[str] = frozenset()

# Triton's interpreter takes tensors on the CPU.
_IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"


def _checked(argument: str, name: str) -> str:
    check_choice(argument, name, BACKENDS)
    if name == "triton" and find_spec("triton") is None:
        raise InputError("The back end 'triton' needs that package; pip install triton")
    return name


_DEFAULT = _checked("CAGCN_BACKEND", os.environ.get("CAGCN_BACKEND", "compiled"))
_backend = ContextVar("backend", default=_DEFAULT)


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Runs a block on a back end. The default is ``"compiled"``, or ``CAGCN_BACKEND``.

    Args:
        name (str): ``"compiled"`` takes the kernels on the CPU, in single or double
            precision, and plain torch elsewhere. ``"triton"`` adds the Triton kernels
            on CUDA. ``"portable"`` takes plain torch everywhere.
    """
    token = _backend.set(name if name == _backend.get() else _checked("backend", name))
    try:
        yield
    finally:
        _backend.reset(token)


def current_backend() -> str:
    """The active back end, for a backward pass that runs later or on another thread."""
    return _backend.get()


def backend_of(operation: str, like: Tensor) -> str:
    """The back end that runs the operation on such a tensor."""
    chosen = _backend.get()
    if chosen == "portable":
        return "portable"
    is_for_triton = like.is_cuda or (like.is_cpu and _IS_INTERPRETED)
    if is_for_triton and operation in HAS_TRITON_FORM:
        is_default = like.is_cuda and operation in DEFAULT_ON_CUDA
        if chosen == "triton" or (is_default and find_spec("triton")):
            return "triton"
    is_narrow = like.is_floating_point() and like.element_size() < 4
    return "compiled" if like.is_cpu and not is_narrow else "portable"


class Operation(Generic[P, R]):
    """Decorates the portable form of an operation.

    The first argument decides the back end. The Triton form has the same name in
    :mod:`.triton`, which is imported only when it is used.
    """

    def __init__(self, portable: Callable[Concatenate[Tensor, P], R]) -> None:
        self.name, self.portable = portable.__name__.lstrip("_"), portable
        self._forms = {"portable": portable}
        update_wrapper(self, portable)

    def compiled(self, form: Callable[Concatenate[Tensor, P], R]) -> None:
        """Decorates the form for the CPU's kernels."""
        self._forms["compiled"] = form

    def __call__(self, like: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> R:
        backend = backend_of(self.name, like)
        if backend not in self._forms:
            module = import_module(f"torch_geometric_cagcn.ops.{backend}")
            self._forms[backend] = getattr(module, self.name)
        return self._forms[backend](like, *args, **kwargs)

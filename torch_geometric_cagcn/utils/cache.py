"""A small cache whose keys may hold tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import ref

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.backend import supports_async_assert

T = TypeVar("T")

_HIDDEN_EDIT = (
    "A graph or its weights were changed through '.data', which CAGCN's layers cannot "
    "see on this device; change them in place without '.data', or pass a new tensor"
)


class TensorCache:
    """The results for the last few keys. Copies and pickles of it start empty.

    Tensors in a key are compared with a :class:`Snapshot`, so an edit in place never
    brings back a stale result. The default capacity serves both directions of a graph,
    or a training and a test graph.
    """

    def __init__(self, capacity: int = 2) -> None:
        self._capacity = capacity
        self._entries: list[tuple[list[Any], Any]] = []

    def get(self, key: Sequence[Any], build: Callable[[], T]) -> T:
        # Try every entry by version first, since comparing contents waits for a device.
        for compare in _matches_without_sync, _is_equal:
            for known, result in self._entries:
                if len(known) == len(key) and all(map(compare, known, key)):
                    return result
        # Tensors made in inference mode could not be used for training afterwards.
        with torch.inference_mode(False), torch.no_grad():
            result = build()
            if not self._capacity:
                return result
            known = [Snapshot(p) if isinstance(p, Tensor) else p for p in key]
        self._entries = [(known, result), *self._entries][: self._capacity]
        return result

    def __reduce__(self) -> tuple[type, tuple]:
        return TensorCache, (self._capacity,)


class Snapshot:
    """A tensor's contents, in a private copy unless the caller never edits them.

    Comparing contents makes the host wait for an accelerator. So there the tensor that
    last matched is known by its version, and the device checks it in its own time.
    """

    def __init__(self, tensor: Tensor, copy: bool = True) -> None:
        self.contents = tensor.clone() if copy else tensor
        self._remember(tensor)

    def matches_without_sync(self, tensor: Tensor) -> bool:
        """Whether it is known to match, without waiting for the device."""
        if tensor is self.contents:
            return True
        if self._state is None or self._memory() is not _memory_of(tensor):
            return False
        if self._state != _state_of(tensor):
            return False
        torch._assert_async(~(tensor != self.contents).any(), _HIDDEN_EDIT)
        return True

    def is_equal(self, tensor: Tensor) -> bool:
        if not same(self.contents, tensor):
            return False
        self._remember(tensor)
        return True

    def _remember(self, tensor: Tensor) -> None:
        self._memory, self._state = ref(_memory_of(tensor)), _state_of(tensor)


def same(a: object, b: object) -> bool:
    """Equality, by type, device and contents for tensors."""
    if a is b:
        return True
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and a.device == b.device and torch.equal(a, b)
    return type(a) is type(b) and a == b


def _matches_without_sync(known: Any, part: Any) -> bool:
    if isinstance(known, Snapshot):
        return isinstance(part, Tensor) and known.matches_without_sync(part)
    return same(known, part)


def _is_equal(known: Any, part: Any) -> bool:
    if isinstance(known, Snapshot):
        return isinstance(part, Tensor) and known.is_equal(part)
    return same(known, part)


def _memory_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _state_of(tensor: Tensor) -> tuple | None:
    """``None`` where contents are compared at once. That includes learned tensors,
    since fused optimisers change them without raising their version.
    """
    if (
        not supports_async_assert(tensor)
        or tensor.is_inference()
        or tensor.requires_grad
    ):
        return None
    layout = tensor.shape, tensor.stride(), tensor.storage_offset()
    return tensor._version, tensor.dtype, tensor.device, *layout

"""A small cache whose keys may hold tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from weakref import ref

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.kernels.cpu.spmm import find_difference
from torch_geometric_cagcn.ops.backend import chunks, launch, supports_async_assert
from torch_geometric_cagcn.ops.dispatch import backend_of

T = TypeVar("T")

_BYTES_PER_CHUNK = 2**20
_HIDDEN_EDIT = (
    "A graph's edges were changed through '.data', which CAGCN's layers cannot "
    "see on this device; change them in place without '.data', or pass a new tensor"
)


class TensorCache:
    """A least-recently-used cache. Copies and pickles of it start empty.

    Tensors in a key are compared with a :class:`Snapshot`, so an edit in place never
    brings back a stale result. A key that is not :func:`is_cacheable` is built on every
    call. The default capacity serves both directions of a graph, or a training and a
    test graph. What a CUDA graph has recorded is kept for as long as the cache, since a
    replay reads its memory.
    """

    def __init__(self, capacity: int = 2) -> None:
        self._capacity = capacity
        self._entries: list[tuple[list[Any], Any]] = []
        self._captured: list[tuple[list[Any], Any]] = []

    def clear(self) -> None:
        self._entries = []

    def get(self, key: Sequence[Any], build: Callable[[], T]) -> T:
        if not is_cacheable(*key):
            return build()
        entries = self._entries
        # Try every entry by version first, since comparing contents syncs the device.
        for compare in Snapshot.matches_without_sync, Snapshot.is_equal:
            for i, (known, result) in enumerate(entries):
                if _matches(known, key, compare):
                    self._put_first(entries[i], entries[:i] + entries[i + 1 :])
                    return result
        # Tensors made in inference mode could not be used for training afterwards.
        with torch.inference_mode(False), torch.no_grad():
            result = build()
            if not self._capacity:
                return result
            known = [Snapshot(p) if isinstance(p, Tensor) else p for p in key]
        self._put_first((known, result), self._entries)
        return result

    def _put_first(self, entry: tuple[list[Any], Any], others: list) -> None:
        self._entries = [entry, *others][: self._capacity]
        if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
            self._captured.append(entry)

    def __reduce__(self) -> tuple[type, tuple]:
        return TensorCache, (self._capacity,)


class Version:
    """Recognises a tensor on an accelerator that has not been edited in place since.

    Edits through ``.data``, by ``all_reduce`` and by fused optimisers go unseen.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._memory, self._state = ref(_memory_of(tensor)), _state_of(tensor)

    def matches(self, tensor: Tensor) -> bool:
        if self._state is None or self._memory() is not _memory_of(tensor):
            return False
        return self._state == _state_of(tensor)


class Snapshot:
    """A tensor's contents, in a private copy unless the caller never edits them.

    On an accelerator, comparing contents forces a sync. There, the tensor that last
    matched is recognised by its version, and its contents are asserted asynchronously.
    """

    def __init__(self, tensor: Tensor, copy: bool = True) -> None:
        self.contents = tensor.clone() if copy else tensor
        self._version = Version(tensor)

    def matches_without_sync(self, tensor: Tensor) -> bool:
        """Whether it is known to match, without waiting for the device."""
        if tensor is self.contents:
            return True
        if not self._version.matches(tensor):
            return False
        is_same = tensor == self.contents
        if tensor.is_floating_point():
            is_same |= tensor.isnan() & self.contents.isnan()
        torch._assert_async(is_same.all(), _HIDDEN_EDIT)
        return True

    def is_equal(self, tensor: Tensor) -> bool:
        if not same(self.contents, tensor):
            return False
        self._version = Version(tensor)
        return True


def same(a: object, b: object) -> bool:
    """Equality, by type, device and contents for tensors."""
    if a is b:
        return True
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and a.device == b.device and _equal(a, b)
    return type(a) is type(b) and a == b


def _equal(a: Tensor, b: Tensor) -> bool:
    """``torch.equal`` takes one number at a time, and twice as long as a kernel, which
    compares bits.
    """
    is_large = a.nbytes > _BYTES_PER_CHUNK and a.shape == b.shape
    is_flat = is_large and all(t.is_contiguous() and not t.is_neg() for t in (a, b))
    if not (is_flat and backend_of("equal", a) == "compiled"):
        return torch.equal(a, b)
    differs = np.zeros(1, bool)
    both = (each.detach().view(-1).view(torch.uint8) for each in (a, b))
    launch(find_difference, chunks(a.nbytes, _BYTES_PER_CHUNK), *both, differs)
    return not differs[0]


def is_cacheable(*inputs: object) -> bool:
    """Whether no input needs a gradient or is a function, which may have state."""
    learns = any(isinstance(each, Tensor) and each.requires_grad for each in inputs)
    return not (any(map(callable, inputs)) or (learns and torch.is_grad_enabled()))


def _matches(known: list[Any], key: Sequence[Any], compare: Callable) -> bool:
    return len(known) == len(key) and all(
        compare(old, new)
        if isinstance(old, Snapshot) and isinstance(new, Tensor)
        else same(old, new)
        for old, new in zip(known, key, strict=True)
    )


def _memory_of(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _state_of(tensor: Tensor) -> tuple | None:
    """The version and layout, or ``None`` if contents must be compared. That includes
    learned tensors, since fused optimisers change them without raising their version.
    """
    if (
        not supports_async_assert(tensor)
        or tensor.is_inference()
        or tensor.requires_grad
    ):
        return None
    layout = tensor.shape, tensor.stride(), tensor.storage_offset()
    return tensor._version, tensor.dtype, tensor.device, *layout

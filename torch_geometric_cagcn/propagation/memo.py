"""A small cache whose keys may hold tensors."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Memo:
    """The results for the last few keys. Copies and pickles of it start empty.

    Tensors in a key are compared by content with a private copy, so an edit in place
    never brings back a stale result. The default capacity serves both directions of a
    graph, or a training and a test graph.
    """

    def __init__(self, capacity: int = 2) -> None:
        self._capacity = capacity
        self._entries: list[tuple[list[Any], Any]] = []

    def get(self, key: Sequence[Any], build: Callable[[], T]) -> T:
        for known, result in self._entries:
            if len(known) == len(key) and all(map(same, known, key)):
                return result
        # Tensors made in inference mode could not be used for training afterwards.
        with torch.inference_mode(False), torch.no_grad():
            result = build()
            if not self._capacity:
                return result
            known = [part.clone() if isinstance(part, Tensor) else part for part in key]
        self._entries = [(known, result), *self._entries][: self._capacity]
        return result

    def __reduce__(self) -> tuple[type, tuple]:
        return Memo, (self._capacity,)


def same(a: object, b: object) -> bool:
    """Equality, by type, device and contents for tensors."""
    if a is b:
        return True
    if isinstance(a, Tensor) and isinstance(b, Tensor):
        return a.dtype == b.dtype and a.device == b.device and torch.equal(a, b)
    return type(a) is type(b) and a == b

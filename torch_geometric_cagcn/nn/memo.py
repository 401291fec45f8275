"""Remembering work that was done for a graph."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.layout import same

T = TypeVar("T")

_CAPACITY = 2  # One layer often serves both directions, or a training and a test graph.


class Memo:
    """The results for the last few keys. Copies and pickles of it start empty.

    Tensors in a key are compared by content with a private copy, so an edit in place
    never brings back a stale result. An owner who never edits them can be ``trusted``,
    which saves the copy.
    """

    def __init__(self, trusted: bool = False) -> None:
        self._is_trusted = trusted
        self._entries: list[tuple[list[Any], Any]] = []

    def get(self, key: Sequence[Any], build: Callable[[], T]) -> T:
        for known, result in self._entries:
            if all(map(same, known, key)):
                return result
        # What inference mode makes could not be used for training afterwards.
        with torch.inference_mode(False), torch.no_grad():
            result = build()
            known = [self._keep(part) for part in key]
        self._entries = [(known, result), *self._entries][:_CAPACITY]
        return result

    def _keep(self, part: Any) -> Any:
        return (
            part.clone() if isinstance(part, Tensor) and not self._is_trusted else part
        )

    def __reduce__(self) -> tuple[type, tuple]:
        return Memo, ()

"""Letting several processes share the work of one operation."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from torch import Tensor

Pieces = TypeVar("Pieces")


class Share(NamedTuple):
    """One of several ``parts``. ``combine`` adds up the results of all parts."""

    part: int = 0
    parts: int = 1
    combine: Callable[[Tensor], Tensor] = lambda result: result

    def of(self, pieces: Pieces) -> Pieces:
        return pieces[self.part :: self.parts]  # type: ignore[index]


_ALL = Share()
_share = ContextVar("share", default=_ALL)


def current_share() -> Share:
    return _share.get()


@contextmanager
def sharing(share: Share) -> Iterator[None]:
    """Within the block, CIR computes only its share of the source nodes itself."""
    token = _share.set(share)
    try:
        yield
    finally:
        _share.reset(token)

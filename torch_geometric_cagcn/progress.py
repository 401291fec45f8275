"""Progress bars, on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from tqdm import tqdm

_DELAY_SECONDS = 1
_WITHOUT_COUNT = "{l_bar}{bar}| {elapsed}<{remaining}"

_overall: ContextVar["OverallProgress | None"] = ContextVar("overall", default=None)


def on_terminal() -> bool:
    """Whether standard error is a terminal, where progress is shown by default."""
    return sys.stderr is not None and sys.stderr.isatty()


def is_shown(progress: bool | None) -> bool:
    """What a ``progress`` argument means: by default, :func:`on_terminal`."""
    return on_terminal() if progress is None else progress


def progress_bar(label: str, total: float | None, show: bool, **options: Any) -> Any:
    """A bar with the time left. It stays hidden for work that ends in a second.

    Inside an :class:`OverallProgress`, it moves that one instead.
    """
    if not show:
        return _HiddenBar()
    if (overall := _overall.get()) is not None:
        return _PartOfStep(overall, total)
    return tqdm(desc=label, total=total, leave=False, delay=_DELAY_SECONDS, **options)


@contextmanager
def fraction_bar(label: str, show: bool) -> Iterator[Callable[[float], None]]:
    """A :func:`progress_bar`, as a function that takes the fraction done."""
    with progress_bar(label, 1, show, bar_format=_WITHOUT_COUNT) as bar:
        yield lambda done: bar.update(done - bar.n)


class OverallProgress:
    """One bar for a whole job, whose ``steps`` each have a weight."""

    def __init__(self, steps: dict[str, float], show: bool) -> None:
        self._steps, self._end_of_step = steps, 0.0
        options = {"bar_format": _WITHOUT_COUNT, "smoothing": 0, "miniters": 0}
        self._bar = progress_bar("", sum(steps.values()), show, **options)

    def __enter__(self) -> Self:
        self._token = _overall.set(self)
        return self

    def __exit__(self, *exception: Any) -> None:
        _overall.reset(self._token)
        self._bar.__exit__(*exception)

    def begin(self, step: str) -> None:
        self._bar.set_description(step, refresh=False)
        self._bar.update(self.left_of_step)
        self._end_of_step += self._steps[step]

    @property
    def left_of_step(self) -> float:
        return max(self._end_of_step - self._bar.n, 0)

    def advance(self, amount: float) -> None:
        self._bar.update(min(amount, self.left_of_step))


class _HiddenBar:
    """Does nothing. Creating a disabled ``tqdm`` would slow down a small request."""

    n: float = 0

    def __enter__(self) -> Self:
        return self

    def _nothing(self, *args: Any, **options: Any) -> None:
        pass

    __exit__ = set_postfix = set_description = _nothing

    def update(self, count: float = 1) -> None:
        pass


class _PartOfStep(_HiddenBar):
    """Fills half of what is left of the step, since more bars may follow in it."""

    def __init__(self, overall: OverallProgress, total: float | None) -> None:
        self._overall = overall
        self._per_count = overall.left_of_step / 2 / total if total else 0.0

    def update(self, count: float = 1) -> None:
        self.n += count
        self._overall.advance(count * self._per_count)

"""Progress bars, on standard error."""

import sys
from typing import Any, Self

from tqdm import tqdm

_DELAY_SECONDS = 1


def on_terminal() -> bool:
    """Whether someone is watching, which is when progress is shown by default."""
    return sys.stderr is not None and sys.stderr.isatty()


class _HiddenBar:
    """Even a disabled ``tqdm`` is slow to make, beside a request for one list."""

    n = 0

    def __enter__(self) -> Self:
        return self

    def _nothing(self, *args: Any, **options: Any) -> None:
        pass

    __exit__ = update = set_postfix = _nothing


def progress_bar(label: str, total: float | None, show: bool, **options: Any) -> Any:
    """A bar with the time left. It stays hidden for work that ends in a second."""
    if not show:
        return _HiddenBar()
    return tqdm(desc=label, total=total, leave=False, delay=_DELAY_SECONDS, **options)

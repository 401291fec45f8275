"""Progress bars, on standard error."""

import sys
from typing import Any

from tqdm import tqdm

_DELAY_SECONDS = 1


def on_terminal() -> bool:
    """Whether someone is watching, which is when progress is shown by default."""
    return sys.stderr is not None and sys.stderr.isatty()


def progress_bar(label: str, total: float | None, show: bool, **options: Any) -> tqdm:
    """A bar with the time left. It stays hidden for work that ends in a second."""
    return tqdm(
        desc=label,
        total=total,
        disable=not show,
        leave=False,
        delay=_DELAY_SECONDS,
        **options,
    )

"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path that replaces ``path`` once the block has succeeded."""
    target = Path(path)
    scratch = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch), scratch):
            error.filename = str(target)  # The name that the user knows.
        raise
    finally:
        if scratch.exists():
            scratch.unlink()


def remove_leftovers(folder: Path) -> None:
    """Deletes the scratch files of writers that were killed."""
    for path in folder.glob(".*.[0-9]*.partial"):
        path.unlink(missing_ok=True)

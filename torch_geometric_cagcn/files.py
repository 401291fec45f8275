"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_SCRATCH = re.compile(r"\.(?P<name>.+)\.(?P<writer>\d{1,9})\.partial")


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
        with suppress(OSError):  # It is gone, or the first error says more.
            scratch.unlink()


def remove_leftovers(folder: Path, name: str | None = None) -> None:
    """Deletes the scratch files of killed writers: those for ``name``, or all."""
    for path in folder.glob(".*.partial"):
        found = _SCRATCH.fullmatch(path.name)
        if not found or name not in (None, found["name"]):
            continue
        writer = int(found["writer"])
        # In a container, each run may get the number of the last.
        if writer == os.getpid() or not psutil.pid_exists(writer):
            with suppress(OSError):
                path.unlink()

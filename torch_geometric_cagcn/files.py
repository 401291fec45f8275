"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_SCRATCH = re.compile(r"\.(?P<name>.+)\.(?P<writer>\d{1,9})\.partial")


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a scratch path that replaces ``path`` once the block has succeeded.

    It lies in a folder of its own, which also catches a library's temporary files.
    """
    target = Path(path)
    folder = target.with_name(f".{target.name}.{os.getpid()}.partial")
    scratch = folder / target.name
    try:
        _remove(folder)
        folder.mkdir()
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):  # Libraries write private files; follow the umask.
            scratch.chmod(folder.stat().st_mode & 0o666)
        scratch.replace(target)
    except OSError as error:
        if error.errno and str(error.filename or folder).startswith(str(folder)):
            error.filename = str(target)  # The name that the user knows.
        raise
    finally:
        _remove(folder)


def remove_leftovers(folder: Path, name: str | None = None) -> None:
    """Deletes the scratch files of killed writers: those for ``name``, or all."""
    for path in folder.glob(".*.partial"):
        found = _SCRATCH.fullmatch(path.name)
        if not found or name not in (None, found["name"]):
            continue
        writer = int(found["writer"])
        # In a container, a new run often gets the process id of the killed one.
        if writer == os.getpid() or not psutil.pid_exists(writer):
            _remove(path)


def _remove(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    with suppress(OSError):  # Release 0.1 left a file, not a folder.
        scratch.unlink()

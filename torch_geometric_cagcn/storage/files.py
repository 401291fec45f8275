"""Writing files so that a crash or a full disk never leaves half of one."""

import os
import re
import shutil
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_SCRATCH = re.compile(r"\.(?P<name>.+)\.(?P<writer>\d{1,9})\.partial")
_ATTEMPTS, _PAUSE_SECONDS = 100, 0.1


@contextmanager
def atomic_path(
    path: str | os.PathLike[str], like: Path | None = None
) -> Iterator[Path]:
    """Yields a scratch path that replaces ``path`` once the block has succeeded.

    It lies in a private folder, which also catches a library's temporary files. The
    result gets its permissions from :func:`inherit_permissions`.
    """
    target = Path(path)
    folder = target.with_name(f".{target.name}.{os.getpid()}.partial")
    scratch = folder / target.name
    try:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        usual_mode = folder.stat().st_mode & 0o666
        make_private(folder)
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        _set_mode(scratch, usual_mode)  # Libraries write private files.
        inherit_permissions(scratch, target, like)
        retry_while_open(os.replace, scratch, target)
    except OSError as error:
        if error.errno and str(error.filename or folder).startswith(str(folder)):
            error.filename = str(target)  # The name that the user knows.
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def remove_leftovers(
    folder: Path, names: Collection[str], is_locked: bool = False
) -> None:
    """Deletes what killed writers of ``names`` left. Under a lock, all are dead."""
    for path in folder.glob(".*.partial"):
        found = _SCRATCH.fullmatch(path.name)
        if not found or found["name"] not in names:
            continue
        # Not `os.kill(pid, 0)`, which on Windows sends Ctrl+C.
        if is_locked or not psutil.pid_exists(int(found["writer"])):
            shutil.rmtree(path, ignore_errors=True)


def retry_while_open(change: Callable[..., None], *paths: Path) -> None:
    """Replaces or deletes a file, which Windows refuses while a reader has it open."""
    for _ in range(_ATTEMPTS - 1):
        with suppress(PermissionError):
            return change(*paths)
        time.sleep(_PAUSE_SECONDS)
    return change(*paths)


def make_private(folder: Path) -> None:
    _set_mode(folder, folder.stat().st_mode & ~(stat.S_IRWXG | stat.S_IRWXO))


def inherit_permissions(new: Path, replaced: Path, like: Path | None = None) -> None:
    """Gives ``new`` the mode, owner and group of the file that it is to replace.

    If there is none, ``new`` is no more accessible than the file ``like``.
    """
    if replaced.exists():
        source = replaced.stat()
        mode = source.st_mode
    elif like is not None and like.exists():
        source = like.stat()
        mode = new.stat().st_mode & (source.st_mode | stat.S_IRWXU)
    else:
        return
    if sys.platform != "win32":
        with suppress(OSError):  # Only a member of the group may.
            os.chown(new, -1, source.st_gid)
        with suppress(OSError):  # Only root may.
            os.chown(new, source.st_uid, -1)
    if new.stat().st_gid != source.st_gid and not mode & stat.S_IROTH:
        mode &= ~stat.S_IRWXG  # These rights were meant for another group.
    _set_mode(new, mode)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # FAT and bucket mounts have no modes.
        path.chmod(stat.S_IMODE(mode))

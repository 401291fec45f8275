"""Replacing a set of result files, in a folder that may hold other files."""

import errno
import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.files import (
    atomic_path,
    inherit_permissions,
    make_private,
    remove_leftovers,
    retry_while_open,
)

_LOCK = ".cagcn.lock"
_STAGING = ".cagcn-new"
# In the staging folder: the files that are being replaced, and the list of new ones.
_OLD, _JOURNAL = ".old", ".journal"
_UNSUPPORTED = (errno.ENOSYS, errno.ENOTSUP, errno.ENOLCK, errno.EINVAL, errno.EPERM)


class OutputFolder:
    """A context in which this process alone writes the files ``names`` in ``path``.

    The first name is the main file, such as the model, and the others are its reports.

    Entering refuses a folder that cannot be written, one that another run holds, and
    one in which a file of ``names`` is among ``inputs``, or lies in a folder that is.
    It then finishes or undoes what a killed run left. A folder that stays empty is not
    left behind.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        names: Sequence[str],
        inputs: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self.path, self._names, self._inputs = Path(path), names, list(inputs)

    def __enter__(self) -> Self:
        ancestors = [self.path, *self.path.parents]
        missing = [path for path in ancestors if not os.path.lexists(path)]
        self._check_writable(ancestors[len(missing)])
        self._check_inputs()
        with ExitStack() as stack:
            stack.callback(_remove_if_empty, missing)
            self.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(self.path / _LOCK))
            self._recover()
            remove_leftovers(self.path, self._names, is_locked=True)
            self._try_writing()
            self._release = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._release.close()

    def is_empty(self) -> bool:
        return set(os.listdir(self.path)) <= {_LOCK}

    @contextmanager
    def replacing(
        self, keep: Collection[str] = (), like: Path | None = None
    ) -> Iterator[Path]:
        """Yields an empty folder, whose files replace the set if the block succeeds.

        The block must write the main file. A report that it does not write is removed,
        unless in ``keep``. After an error the old set is whole.
        A replaced file keeps its permissions. A new one is no more readable than the
        file ``like``, which is by default the main file.
        """
        with self._staging() as new:
            yield new
            written = set(os.listdir(new))
            assert {self._names[0]} <= written <= set(self._names)
            main = self.path / self._names[0]
            for name in written:
                inherit_permissions(new / name, self.path / name, like or main)
            try:
                self._move_in(written, keep)
            except BaseException:
                (new / main.name).touch()  # So that `_recover` undoes the work.
                raise

    def _move_in(self, written: set[str], keep: Collection[str]) -> None:
        """The main file is never absent, and never beside another run's reports.

        The first report is moved out first and in last, so it marks a whole set.
        """
        main, *reports = self._names
        new, old = self.path / _STAGING, self.path / _STAGING / _OLD
        old.mkdir()
        if (self.path / main).exists():
            try:
                os.link(self.path / main, old / main)
            except OSError:  # FAT and bucket mounts have no links.
                shutil.copyfile(self.path / main, old / main)
                inherit_permissions(old / main, self.path / main)
        added = [name for name in written if not (self.path / name).exists()]
        with atomic_path(new / _JOURNAL) as scratch:
            scratch.write_text(json.dumps({"names": self._names, "added": added}))
        for name in reports:
            if name in written or name not in keep:
                _move(name, self.path, old)
        for name in main, *reversed(reports):
            _move(name, new, self.path)
        (new / _JOURNAL).unlink()

    def _recover(self) -> None:
        """Ends a replacement that was interrupted, and deletes the staging folder.

        It is finished if the new main file is in place, and is otherwise undone.
        """
        new, old = self.path / _STAGING, self.path / _STAGING / _OLD
        if (new / _JOURNAL).exists():
            journal = json.loads((new / _JOURNAL).read_text())
            main, *reports = journal["names"]
            is_undone = (new / main).exists()
            for name in journal["names"] if is_undone else ():
                is_replaced = name != main and (old / name).exists()
                if is_replaced or name in journal["added"]:
                    with suppress(FileNotFoundError):
                        retry_while_open(os.unlink, self.path / name)
            for name in main, *reversed(reports):
                _move(name, old if is_undone else new, self.path)
            (new / _JOURNAL).unlink()
        with suppress(FileNotFoundError):
            shutil.rmtree(new)

    @contextmanager
    def _staging(self) -> Iterator[Path]:
        new = self.path / _STAGING
        try:
            new.mkdir()
            make_private(new)
            yield new
        except OSError as error:  # Name the file as the user knows it.
            if error.filename and Path(error.filename).is_relative_to(new):
                error.filename = str(self.path / Path(error.filename).relative_to(new))
            raise
        finally:
            self._recover()

    def _try_writing(self) -> None:
        """Some mounts take new files, but cannot reopen or rename them."""
        try:
            with self._staging() as new:
                (new / "trial").write_bytes(b"trial")
                (new / "trial").open("rb+").close()
                retry_while_open(os.replace, new / "trial", new / "renamed")
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise InputError(
                f"The file system of '{self.path}' cannot replace a file in one step "
                f"({error.strerror}); write to a local folder, and copy that"
            ) from error

    def _check_writable(self, nearest: Path) -> None:
        if not nearest.is_dir():
            what = "a file" if nearest.exists() else "a broken link"
            raise InputError(f"'{nearest}' is {what}; name a folder for the results")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"Cannot write to '{nearest}'; choose another folder")

    def _check_inputs(self) -> None:
        targets = [self.path / n for n in self._names if (self.path / n).exists()]
        for target in targets:
            if target.is_dir():
                raise InputError(
                    f"'{target}' is a folder, and a result has that name; move it, or "
                    "write somewhere else"
                )
        if not targets:
            return
        for file in _files_of(self._inputs):
            if any(map(file.samefile, targets)):
                raise InputError(
                    f"'{file}' is an input, and writing to '{self.path}' would replace "
                    "it; choose another folder for the results"
                )


@contextmanager
def locked(path: Path, wait: bool = False) -> Iterator[None]:
    """Holds the lock file ``path``, and leaves none behind."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=wait)
    except Timeout:
        raise InputError(
            f"Another run is writing to '{path.parent}'; wait for it to end, or choose "
            f"another folder. If there is no such run, delete '{path}'"
        ) from None
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in _UNSUPPORTED:
            raise
        path.unlink(missing_ok=True)
        raise InputError(
            f"The file system of '{path.parent}' cannot lock a file; write to a local "
            "folder, and copy that"
        ) from error
    try:
        yield
    finally:
        # While it is held: filelock rejects a lock on a file that has been deleted.
        with suppress(OSError):
            path.unlink()
        lock.release()


def _move(name: str, source: Path, target: Path) -> None:
    """Moves the file ``name`` from one folder to another, if it is there."""
    if not os.path.lexists(source / name):
        return
    is_there = (target / name).exists() and (target / name).samefile(source / name)
    if not is_there:
        retry_while_open(os.replace, source / name, target / name)


def _files_of(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in (Path(os.path.expanduser(each)) for each in inputs):
        yield from filter(os.path.isfile, [path, *path.rglob("*")])


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def holds(folder: Path, *names: str) -> bool:
    # Unlike `Path.exists`, this does not fail on a folder that may not be entered.
    return any(os.path.exists(folder / name) for name in names)


def check_may_replace(folder: OutputFolder, overwrite: bool) -> None:
    if not (overwrite or folder.is_empty()):
        raise InputError(
            f"'{folder.path}' is not empty; choose another --out, or pass --overwrite"
        )

"""Replacing a set of result files as a whole, in a folder that may hold other files.

No system call swaps several files at once, but one does swap a link. So each name first
becomes a symbolic link, through the link ``live``, to its old file; one rename turns
``live`` to the new files; and these then take the place of the links. Whoever opens the
names, during a swap or after a kill, finds all old files or all new ones.
"""

import json
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.files import remove_leftovers

_LOCK = ".cagcn.lock"
_STAGING = ".cagcn-staging"


class OutputFolder:
    """A context in which this process alone writes the files ``names`` in ``path``.

    Entering refuses a folder that cannot be written, one that another run holds, and
    one in which a file of ``names`` is among ``inputs``, or lies in a folder that is.
    It then clears up after killed runs. A folder that stays empty is not left behind.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        names: Collection[str],
        inputs: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self.path, self._names, self._inputs = Path(path), names, list(inputs)
        self._staging = self.path / _STAGING

    def __enter__(self) -> Self:
        lineage = [self.path, *self.path.parents]
        missing = [path for path in lineage if not os.path.lexists(path)]
        self._check_writable(lineage[len(missing)])
        self._check_inputs()
        with ExitStack() as stack:
            stack.callback(_remove_if_empty, missing)
            self.path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(self._locked())
            self._settle()
            remove_leftovers(self.path)
            self._release = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._release.close()

    def is_empty(self) -> bool:
        return set(os.listdir(self.path)) <= {_LOCK}

    @contextmanager
    def replacing(self, keep: Collection[str] = ()) -> Iterator[Path]:
        """Yields an empty folder, whose files replace the set if the block succeeds.

        A file of the set that the block does not write is removed, unless in ``keep``.
        """
        new = self._staging / "new"
        try:
            new.mkdir(parents=True)
            yield new
            written = set(os.listdir(new))
            assert written <= set(self._names), "inputs were checked against these only"
            old = {name for name in self._names if os.path.lexists(self.path / name)}
            self._swap(sorted(written | old.difference(keep)))
        except OSError as error:  # Name the file as the user knows it.
            if error.filename and Path(error.filename).is_relative_to(new):
                error.filename = str(self.path / Path(error.filename).relative_to(new))
            raise
        finally:
            self._settle()

    def _swap(self, names: list[str]) -> None:
        old, live, link = (self._staging / name for name in ("old", "live", "link"))
        try:
            old.mkdir()
            live.symlink_to("old", target_is_directory=True)
            for name in names:
                if (self.path / name).exists():
                    os.link((self.path / name).resolve(), old / name)
            for name in names:
                link.symlink_to(Path(_STAGING, "live", name))
                link.replace(self.path / name)
            link.symlink_to("new", target_is_directory=True)
        except OSError:
            # No links here, as on FAT. `_settle` moves the files, even after a kill.
            self._resolve_links()
            (self._staging / "names.json").write_text(json.dumps(names))
            (self._staging / "new").rename(self._staging / "ready")
        else:
            link.replace(live)

    def _settle(self) -> None:
        """Finishes or undoes a swap, wherever it stopped."""
        if not self._staging.exists():
            return
        self._resolve_links()
        if (ready := self._staging / "ready").exists():
            self._move_in(ready)
        shutil.rmtree(self._staging)

    def _resolve_links(self) -> None:
        for path in list(self.path.iterdir()):
            target = Path(_STAGING, "live", path.name)
            if path.is_symlink() and path.readlink() == target:
                if path.exists():
                    (self.path / target).replace(path)
                else:
                    path.unlink()

    def _move_in(self, ready: Path) -> None:
        """All old files go before a new one comes, so that the two never mix."""
        if (to_remove := self._staging / "names.json").exists():
            for name in json.loads(to_remove.read_text()):
                (self.path / Path(name).name).unlink(missing_ok=True)
            to_remove.unlink()
        for path in list(ready.iterdir()):
            path.replace(self.path / path.name)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = FileLock(self.path / _LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"Another run is writing to '{self.path}'; wait for it to end, or "
                "choose another folder"
            ) from None
        try:
            yield
        finally:
            # While it is held: filelock rejects a lock on a file that has been deleted.
            with suppress(OSError):
                os.unlink(lock.lock_file)
            lock.release()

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
        for file in _files_of(self._inputs) if targets else ():
            if any(map(file.samefile, targets)):
                raise InputError(
                    f"'{file}' is an input, and writing to '{self.path}' would replace "
                    "it; choose another folder for the results"
                )


def _files_of(inputs: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    for path in (Path(os.path.expanduser(each)) for each in inputs):
        yield from filter(os.path.isfile, [path, *path.rglob("*")])


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()

"""From paths to streams of bytes: folders, archives and compression."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch_geometric_cagcn.errors import InputError

MAX_EXPANSION = 200  # Real tables shrink some 3 to 30 times.
ALWAYS_ALLOWED_BYTES = 64 << 20
# Their folders keep the files of deleted rows, which only the log tells apart.
LOGGED_TABLES = {
    "Delta Lake": r"(^|/)_delta_log/",
    "Hudi": r"(^|/)\.hoodie/",
    "Iceberg": r"(^|/)metadata/.*\.metadata\.json",
}
PARTITION = r"([^/=]+)=[^/]*/"


def _ignore(size: int) -> None:
    pass


class CountingFile(io.FileIO):
    """Counts the bytes read from disk, which a pipe cannot be asked for."""

    def __init__(self, path: Path, on_read: Callable[[int], object]) -> None:
        super().__init__(path)
        self.on_read = on_read
        self.consumed = 0

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.consumed += size
        self.on_read(size)
        return size


@dataclass
class Stream:
    """One file's content, decompressed. ``part`` is its path in a folder or archive."""

    name: str
    file: Any
    disk: CountingFile
    part: str = ""
    warnings: dict[str, str] = field(default_factory=dict)
    form: dict[str, Any] = field(default_factory=dict)  # Becomes the table's.

    def __post_init__(self) -> None:
        from xopen import xopen

        # Without a name, which can be wrong, xopen goes by the content.
        getattr(self.file, "raw", self.file).name = ""
        with reporting_damage(self.name):
            if not self.starts_with(rb"BZh\D"):  # To xopen, the id BZhang is bzip2.
                self.file = xopen(self.file, "rb", threads=0)
            if self.starts_with(rb"(?s).{257}ustar"):
                raise InputError(f"{self.name} is a tar archive; unpack it first")

    def starts_with(self, pattern: bytes) -> bool:
        return bool(re.match(pattern, self.file.peek(512)))

    def check_expansion(self, size: int) -> None:
        if size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.disk.consumed):
            raise InputError(
                f"{self.name} decompresses to over {MAX_EXPANSION} times its size, "
                "which is the limit; if you trust it, unpack it first"
            )


def list_files(path: Path, preferred: str) -> list[tuple[Path, str]]:
    """The file itself, or those of a folder, each with its path in that folder."""
    if not path.exists():
        raise InputError(f"There is no file '{path}'")
    if not path.is_dir():
        return [(path, "")]
    names = [p.relative_to(path).as_posix() for p in path.rglob("*") if p.is_file()]
    return [(path / name, name) for name in choose_parts(path, names, preferred)]


def open_streams(
    path: Path,
    part: str = "",
    preferred: str = "",
    on_read: Callable[[int], object] = _ignore,
) -> Iterator[Stream]:
    """The file or, from a ZIP archive, the ``preferred`` member or all parts."""
    with CountingFile(path, on_read) as disk, io.BufferedReader(disk) as file:
        whole = Stream(f"'{path}'", file, disk, part)
        if not whole.starts_with(rb"PK(\x03\x04|\x05\x06)"):
            yield whole
            return
        with reporting_damage(whole.name), zipfile.ZipFile(whole.file) as archive:
            names = [info.filename for info in archive.infolist() if not info.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & set(names):  # A workbook.
                disk.consumed = path.stat().st_size
                whole.check_expansion(sum(i.file_size for i in archive.infolist()))
                whole.file.seek(0)
                yield whole
                return
            for name in choose_parts(path, names, preferred):
                try:
                    member = archive.open(name)
                except RuntimeError as error:  # A password, or a rare compression.
                    raise InputError(f"Unpack '{path}' first: {error}") from None
                except OSError as error:  # The index points outside the archive.
                    raise zipfile.BadZipFile(error) from None
                with member:
                    yield Stream(f"'{path}/{name}'", member, disk, name)


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    """Wraps calls to decompressors and parsers, whose errors share no base class."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if getattr(error, "errno", None):
            raise  # The system's fault, not the file's.
        raise InputError(
            f"{name} is damaged or cut short ({error}); get a fresh copy"
        ) from None


def choose_parts(path: Path, names: list[str], preferred: str) -> list[str]:
    """Files belong to one export if their names differ only in numbers or partition."""
    for kind, sign in LOGGED_TABLES.items():
        if any(re.search(sign, name) for name in names):
            raise InputError(
                f"'{path}' is a {kind} table, whose files include deleted rows; load "
                "it with that format's library, and pass the frame or export it"
            )
    aside = r"(^|/)([._]|readme|licen[cs]e)(?![^/]*=)"
    names = sorted(name for name in names if not re.search(aside, name, re.IGNORECASE))
    if not names:
        raise InputError(f"'{path}' holds no data file")
    chosen = [name for name in names if re.fullmatch(f"(.*/)?({preferred})", name)]
    if len(chosen) == 1:
        return chosen
    varying = rf"{PARTITION}|[0-9a-f-]{{32,}}| ?\(\d+\)|\d+"
    if len({re.sub(varying, r"\1", name) for name in names}) > 1:
        raise InputError(
            f"'{path}' holds different files ({', '.join(names[:8])}); name those "
            f"to read{'' if path.is_dir() else ', after saving each on its own'}"
        )
    return names

"""From paths to streams of bytes: folders, archives and compression."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from torch_geometric_cagcn.errors import InputError

# Real tables shrink some 3 to 30 times.
MAX_EXPANSION = 200
ALWAYS_ALLOWED_BYTES = 64 << 20

DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
ZIP_DAMAGE = NotImplementedError, UnicodeError  # An unknown version, a garbled name.
RATINGS = r"ratings\.(csv|dat|txt)|u\.data"


class CountingFile(io.FileIO):
    """Counts the bytes read from disk, which a pipe cannot be asked for."""

    consumed = 0
    on_read: Callable[[int], object] | None = None

    def readinto(self, buffer: Any) -> int | None:
        size = super().readinto(buffer)
        self.consumed += size or 0
        if self.on_read:
            self.on_read(size or 0)
        return size


@dataclass
class Stream:
    """One file's content, decompressed."""

    name: str
    file: "io.BufferedReader[Any]"
    disk: CountingFile

    def starts_with(self, *magic: bytes) -> bool:
        return self.file.peek(8).startswith(magic)

    def check_expansion(self, size: int) -> None:
        if size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.disk.consumed):
            raise InputError(
                f"{self.name} decompresses to over {MAX_EXPANSION} times its size, "
                "which is the limit; if you trust it, unpack it first"
            )


def list_files(path: Path, favourite: str = RATINGS) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file '{path}'")
    if not path.is_dir():
        return [path]
    names = [p.relative_to(path).as_posix() for p in path.rglob("*") if p.is_file()]
    return [path / name for name in _choose_parts(path, names, favourite)]


def open_streams(
    path: Path, on_read: Callable[[int], object] | None, favourite: str = RATINGS
) -> Iterator[Stream]:
    """The file or, from a ZIP archive, the member ``favourite`` or all parts."""
    with CountingFile(path) as disk, io.BufferedReader(disk) as file:
        disk.on_read = on_read
        if not file.peek(4).startswith((b"PK\x03\x04", b"PK\x05\x06")):
            yield _decompressed(Stream(f"'{path}'", file, disk))
            return
        with (
            reporting_damage(f"'{path}'", *ZIP_DAMAGE),
            zipfile.ZipFile(file) as archive,
        ):
            names = [info.filename for info in archive.infolist() if not info.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & set(names):
                raise InputError(f"'{path}' is a workbook; save the sheet as CSV")
            for name in _choose_parts(path, names, favourite):
                try:
                    member: Any = archive.open(name)
                except RuntimeError as error:  # A password, or a rare compression.
                    raise InputError(f"Unpack '{path}' first: {error}") from None
                except OSError as error:  # The index points outside the archive.
                    raise zipfile.BadZipFile(error) from None
                with member:
                    yield _decompressed(Stream(f"'{path}/{name}'", member, disk))


@contextmanager
def reporting_damage(name: str, *others: type[Exception]) -> Iterator[None]:
    """``others`` are the further errors by which one format's parser tells of it."""
    signs: tuple[type[Exception], ...] = (*DAMAGE, *others, OSError)
    try:
        yield
    except signs as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise  # The system's fault, not the file's.
        raise InputError(
            f"{name} is damaged or cut short ({error}); get a fresh copy"
        ) from None


def _decompressed(stream: Stream) -> Stream:
    with reporting_damage(stream.name):
        start = re.sub(rb"^BZh[1-9]", b"BZh9", stream.file.peek(8)[:8])  # Any level.
        for magic, decompress in DECOMPRESSORS.items():
            if start.startswith(magic):
                stream.file = io.BufferedReader(decompress(stream.file))
        if stream.file.peek(512)[257:262] == b"ustar":
            raise InputError(f"{stream.name} is a tar archive; unpack it first")
    return stream


def _choose_parts(path: Path, names: list[str], favourite: str) -> list[str]:
    """Files belong to one export if their names differ only in numbers."""
    aside = r"(^|/)([._]|readme|licen[cs]e)"
    names = sorted(name for name in names if not re.search(aside, name, re.IGNORECASE))
    if not names:
        raise InputError(f"'{path}' holds no data file")
    favourites = [n for n in names if re.fullmatch(favourite, PurePosixPath(n).name)]
    if len(favourites) == 1:
        return favourites
    if len({re.sub(r"[0-9a-f-]{32,}| ?\(\d+\)|\d+", "", name) for name in names}) > 1:
        raise InputError(
            f"'{path}' holds different files ({', '.join(names[:8])}); name those "
            f"to read{'' if path.is_dir() else ', after unpacking it'}"
        )
    return names

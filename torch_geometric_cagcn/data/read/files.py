"""From paths to bytes and lines: folders, archives, compression and encodings."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.guess.layout import (
    INVALID_BYTE,
    WINDOWS_1252,
    guess_encoding,
    guess_wide_encoding,
)
from torch_geometric_cagcn.errors import InputError

BLOCK_SIZE = 2 << 20
MAX_LINE_LENGTH = 16 << 20
MAX_EXPANSION = 200  # Real tables shrink some 3 to 30 times.
ALWAYS_ALLOWED_BYTES = 64 << 20
# Their folders keep the files of deleted rows, which only their own log identifies.
_TABLE_FORMATS = {
    "Delta Lake": r"(^|/)_delta_log/",
    "Hudi": r"(^|/)\.hoodie/",
    "Iceberg": r"(^|/)metadata/.*\.metadata\.json",
}
_UTF_8_LINE = re.compile("^[\0-\t\v-\x7f]*+[^\n\ud800-\udfff]+$", re.MULTILINE)


class _CountingFile(io.FileIO):
    """Counts the bytes read from disk, since a pipe has no position."""

    def __init__(self, path: Path, on_read: Callable[[int], object]) -> None:
        super().__init__(path)
        self.on_read, self.num_bytes = on_read, 0

    def readinto(self, buffer: Any) -> int:
        size = super().readinto(buffer) or 0
        self.num_bytes += size
        self.on_read(size)
        return size


@dataclass
class Stream:
    """One file's content, decompressed. ``member`` is its path within a folder or an
    archive. :func:`read_blocks` sets ``encoding``, as soon as the text shows it.
    """

    name: str
    file: Any
    disk: _CountingFile
    member: str
    encoding: str | None = None

    def __post_init__(self) -> None:
        from xopen import xopen  # Arrow lacks xz, and the standard library Zstandard.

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
        if size > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.disk.num_bytes):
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
    return [(path / name, name) for name in choose_members(path, names, preferred)]


def open_streams(
    path: Path, member: str, preferred: str, on_read: Callable[[int], object]
) -> Iterator[Stream]:
    """The file itself, or the chosen members of a ZIP archive."""
    with _CountingFile(path, on_read) as disk, io.BufferedReader(disk) as file:
        whole = Stream(f"'{path}'", file, disk, member)
        if not whole.starts_with(rb"PK(\x03\x04|\x05\x06)"):
            yield whole
            return
        with reporting_damage(whole.name), zipfile.ZipFile(whole.file) as archive:
            names = [info.filename for info in archive.infolist() if not info.is_dir()]
            if {"[Content_Types].xml", "mimetype"} & set(names):  # A workbook.
                disk.num_bytes = path.stat().st_size
                whole.check_expansion(sum(i.file_size for i in archive.infolist()))
                whole.file.seek(0)
                yield whole
                return
            for name in choose_members(path, names, preferred):
                try:
                    opened = archive.open(name)
                except RuntimeError as error:  # A password, or a rare compression.
                    raise InputError(f"Unpack '{path}' first: {error}") from None
                except OSError as error:  # The index points outside the archive.
                    raise zipfile.BadZipFile(error) from None
                with opened:
                    yield Stream(f"'{path}/{name}'", opened, disk, name)


def choose_members(path: Path, names: list[str], preferred: str) -> list[str]:
    """The one name that matches ``preferred``, or else all of them. Those must be parts
    of one export, and so differ only in numbers or partitions.
    """
    for kind, pattern in _TABLE_FORMATS.items():
        if any(re.search(pattern, name) for name in names):
            raise InputError(
                f"'{path}' is a {kind} table, whose files include deleted rows; load "
                "it with that format's library, and pass the frame or export it"
            )
    no_data = r"(?i)(^|/)([._]|readme|licen[cs]e)(?![^/]*=)"
    names = sorted(name for name in names if not re.search(no_data, name))
    if not names:
        raise InputError(f"'{path}' holds no data file")
    chosen = [name for name in names if re.fullmatch(f"(.*/)?({preferred})", name)]
    if len(chosen) == 1:
        return chosen
    varying = r"([^/=]+)=[^/]*/|[0-9a-f-]{32,}| ?\(\d+\)|\d+"
    if len({re.sub(varying, r"\1", name) for name in names}) > 1:
        raise InputError(
            f"'{path}' holds different files ({', '.join(names[:8])}); name those "
            f"to read{'' if path.is_dir() else ', after saving each on its own'}"
        )
    return names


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


def read_blocks(
    stream: Stream, stated: str | None, earlier: str | None
) -> Iterator[str]:
    """Blocks of whole lines, each ending in ``\\n``. It never seeks, so pipes work.

    Without a ``stated`` encoding, that of ``earlier`` files applies unless this one is
    Unicode.
    """
    size, line = 0, 1
    with reporting_damage(stream.name):
        known = stated or guess_wide_encoding(stream.file.peek(512), earlier)
        stream.encoding = known
        for block in _decode(stream, known or "utf-8"):
            if not block.isascii():
                stream.encoding = stream.encoding or guess_encoding(block, earlier)
                block = _recode(stream, block, line, is_guessed=not known)
            stream.check_expansion(size := size + len(block))
            # Concatenated files have a byte-order mark each.
            block = _normalize_line_ends(block.replace("\ufeff", ""))
            block += "" if block.endswith("\n") else "\n"
            _check_lines(stream.name, block, line)
            line += block.count("\n")
            yield block


def _decode(stream: Stream, encoding: str) -> Iterator[str]:
    """An invalid byte stays in the text, as a lone surrogate."""
    try:
        with io.TextIOWrapper(stream.file, encoding, "surrogateescape", "") as text:
            while block := text.read(BLOCK_SIZE):
                yield block + text.readline(MAX_LINE_LENGTH + 1)
    except LookupError:
        raise InputError(
            f"{argument('encoding')} must be a known one (got {encoding!r})"
        ) from None
    except UnicodeError:
        raise _encoding_error(f"{stream.name} is not valid {encoding}") from None


def _recode(stream: Stream, block: str, line: int, is_guessed: bool) -> str:
    """Checks a block. If the encoding is a guess, it has only been read as UTF-8."""
    encoding = stream.encoding or "utf-8"
    found, problem = None, f"not valid {encoding}"
    # Windows-1252 would decode lines of UTF-8 too, but garble their ids.
    if is_guessed and encoding == WINDOWS_1252 and (found := _UTF_8_LINE.search(block)):
        problem = "UTF-8, unlike other lines"
    elif is_guessed and encoding != "utf-8":
        content = block.encode(errors="surrogateescape")
        block = content.decode(encoding, "surrogateescape")
    if found := found or INVALID_BYTE.search(block):
        line += block.count("\n", 0, found.start())
        raise _encoding_error(f"{stream.name}, line {line}: {problem}")
    return block


def _encoding_error(problem: str) -> InputError:
    return InputError(
        f"{problem}; save the whole file as UTF-8, or pass its one encoding as "
        f"{argument('encoding')}"
    )


def _normalize_line_ends(block: str) -> str:
    """Where line ends are mixed, those inside a quoted cell are part of its text."""
    if "\r" not in block:
        return block
    counts = {block.count(end) for end in ("\r", "\n", "\r\n")} if '"' in block else {0}
    if len(counts) > 1 and "\n" in block:
        cell = r'(?<![^,;|\s])"[^"]*(?:""[^"]*)*"(?![^,;|\s])'
        return re.sub(f"({cell})|\r\n?", lambda found: found[1] or "\n", block)
    return block.replace("\r\n", "\n").replace("\r", "\n")


def _check_lines(name: str, block: str, first_line: int) -> None:
    def place(offset: int) -> str:
        return "{}, line {}".format(name, first_line + block.count("\n", 0, offset))

    if (zero := block.find("\0")) >= 0:
        raise InputError(
            f"{place(zero)}: a zero byte, so this is not text. Save the data as CSV or "
            f"Parquet or, for UTF-16, pass {argument_with('encoding', 'utf-16-le')}"
        )
    last = block.rfind("\n", 0, -1) + 1  # No other line of a block can be too long.
    if len(block) - last - 1 > MAX_LINE_LENGTH:
        raise InputError(
            f"{place(last)}: longer than the limit of {MAX_LINE_LENGTH:,} characters; "
            "write one interaction a line"
        )

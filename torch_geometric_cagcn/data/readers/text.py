"""From bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.readers.streams import Stream, reporting_damage
from torch_geometric_cagcn.errors import InputError

BLOCK_SIZE = 2 << 20
MAX_LINE_LENGTH = 16 << 20
WINDOWS = "cp1252"


def read_blocks(
    stream: Stream, encoding: str | None, usual_encoding: str | None = None
) -> Iterator[str]:
    """Reads once, front to back, so that pipes work. Every line ends in ``\\n``.

    ``usual_encoding`` is that of earlier files, and applies unless this one is Unicode.
    """
    size, num_lines = 0, 0
    with reporting_damage(stream.name):
        if encoding is None and stream.starts_with(rb"\xff\xfe|\xfe\xff"):
            encoding = "utf-16"
        elif encoding is None and stream.starts_with(rb"[^\0]*\0"):
            encoding = usual_encoding
        if encoding and _is_wide(encoding):
            blocks = _blocks(stream, encoding)
            stream.form["encoding"] = encoding
        else:
            blocks = _decoded_blocks(stream, encoding, usual_encoding)
        for block in blocks:
            size += len(block)
            stream.check_expansion(size)
            block = block.replace("\ufeff", "")  # Joined files have a BOM each.
            block += "" if block.endswith("\n") else "\n"
            _check_lines(stream.name, block, num_lines)
            num_lines += block.count("\n")
            yield block


def split_lines(content: bytes) -> pa.Array:
    """The lines, each with its line break, without a copy."""
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    return cut_at(content, ends)


def cut_at(content: bytes, ends: np.ndarray) -> pa.Array:
    buffers = map(pa.py_buffer, (np.r_[0, ends].astype(np.int32), content))
    return pa.StringArray.from_buffers(len(ends), *buffers)


def joined(lines: pa.Array) -> pa.Buffer:
    """The bytes of some lines, without a copy."""
    offsets = np.frombuffer(lines.buffers()[1], np.int32)[lines.offset :]
    return lines.buffers()[2][offsets[0] : offsets[len(lines)]]


def numbered_lines(
    blocks: Iterable[str], first: int
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    for block in filter(None, blocks):
        lines = split_lines(block.encode())
        yield lines, np.arange(first, first + len(lines))
        first += len(lines)


def _blocks(stream: Stream, encoding: str) -> Iterator[str]:
    try:
        with io.TextIOWrapper(stream.file, encoding) as text:
            while block := text.read(BLOCK_SIZE):
                yield block + text.readline(MAX_LINE_LENGTH + 1)
    except UnicodeError:
        raise InputError(f"{stream.name} is not valid {encoding}; {_cure()}") from None


def _decoded_blocks(
    stream: Stream, given: str | None, usual: str | None
) -> Iterator[str]:
    """The first block that is not ASCII decides the encoding of the file."""
    encoding = given
    line = 1
    for block in _blocks(stream, "latin-1"):  # Which leaves each byte as it is.
        if encoding or not block.isascii():
            content = block.encode("latin-1")
            encoding = encoding or _detect(stream, content, usual)
            stream.form["encoding"] = encoding
            if not given and encoding != "utf-8" and _is_narrow(encoding):
                _refuse_utf_8(stream.name, content, line)
            try:
                block = content.decode(encoding)
                block.encode()  # Some codecs let unpaired surrogates through.
            except (UnicodeDecodeError, UnicodeEncodeError) as error:
                line += content.count(b"\n", 0, error.start)
                raise InputError(
                    f"{stream.name}, line {line}: not valid {encoding}; {_cure()}"
                ) from None
        line += block.count("\n")
        yield block


def _detect(stream: Stream, content: bytes, usual: str | None) -> str:
    other = usual if usual and not usual.lower().startswith("utf") else WINDOWS
    # Ids are no prose, so no reading is dropped for looking odd.
    found = from_bytes(content, cp_isolation=["utf_8", other], threshold=np.inf)
    if any("utf_8" in each.could_be_from_charset for each in found):
        return "utf-8"
    if other != usual:
        stream.warnings["encoding"] = (
            f"{stream.name} is not UTF-8, and was read as Latin-1 (Windows-1252); if "
            f"its text looks wrong, pass {argument('encoding')}"
        )
    return other


def _refuse_utf_8(name: str, content: bytes, first_line: int) -> None:
    """A one-byte encoding would decode UTF-8 lines too, but garble their ids."""
    if not re.search(rb"[\xc2-\xf4][\x80-\xbf]", content):
        return
    unicode, others = [], []
    for number, line in enumerate(content.split(b"\n"), first_line):
        if line.decode(errors="ignore").encode() != line:
            others.append(number)
        elif not line.isascii():
            unicode.append(number)
    if unicode:
        other = f"line {others[0]}" if others else "an earlier line"
        raise InputError(f"{name}, line {unicode[0]}: UTF-8, unlike {other}; {_cure()}")


def _is_narrow(encoding: str) -> bool:
    """Whether each character is one byte."""
    return len(bytes(range(256)).decode(encoding, "replace")) == 256


def _is_wide(encoding: str) -> bool:
    """Whether even a line break takes several bytes."""
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(
            f"{argument('encoding')} must be a known one (got {encoding!r})"
        ) from None
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


def _check_lines(name: str, block: str, lines_above: int) -> None:
    last = block.rfind("\n", 0, -1) + 1  # No other line of a block can be too long.
    if (at := block.find("\0")) >= 0:
        problem = (
            "a zero byte, so this is no text. Save the data as CSV or Parquet or, for "
            f"UTF-16, pass {argument_with('encoding', 'utf-16-le')}"
        )
    elif len(block) - last - 1 > MAX_LINE_LENGTH:
        at = last
        problem = (
            f"longer than the limit of {MAX_LINE_LENGTH:,} characters; write one "
            "interaction a line"
        )
    else:
        return
    line = lines_above + block.count("\n", 0, at) + 1
    raise InputError(f"{name}, line {line}: {problem}")


def _cure() -> str:
    return (
        "save the whole file as UTF-8, or pass its one encoding as "
        f"{argument('encoding')}"
    )

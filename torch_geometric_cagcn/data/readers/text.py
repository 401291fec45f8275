"""From bytes to blocks of whole lines."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.data.readers.streams import Stream, reporting_damage
from torch_geometric_cagcn.errors import InputError

BLOCK_SIZE = 2 << 20
MAX_LINE_LENGTH = 16 << 20
# What each byte that is not UTF-8 means in Windows-1252, which includes Latin-1.
WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte)
    for byte in range(128, 256)
}


def read_blocks(stream: Stream, encoding: str | None) -> Iterator[str]:
    """Reads once, front to back, so that pipes work. Every line ends in ``\\n``."""
    size, num_lines = 0, 0
    with reporting_damage(stream.name):
        for block in _decode(stream, encoding):
            stream.check_expansion(size := size + len(block))
            block = block.replace("\ufeff", "")  # Joined files have a BOM each.
            block += "" if block.endswith("\n") else "\n"
            _check_lines(stream.name, block, num_lines)
            num_lines += block.count("\n")
            yield block


def _decode(stream: Stream, encoding: str | None) -> Iterator[str]:
    if encoding is None and stream.starts_with(rb"\xff\xfe|\xfe\xff"):
        encoding = "utf-16"
    errors = "strict" if encoding else "surrogateescape"
    try:
        with io.TextIOWrapper(stream.file, encoding or "utf-8", errors) as text:
            while block := text.read(BLOCK_SIZE) + text.readline(MAX_LINE_LENGTH + 1):
                yield block if block.isascii() else _mend(block, stream, encoding)
    except LookupError:
        raise InputError(f"'encoding' must be a known one (got {encoding!r})") from None
    except UnicodeError:
        raise InputError(
            f"{stream.name} is not valid {encoding}; pass 'encoding' with the right one"
        ) from None


def split_lines(content: bytes) -> pa.Array:
    """The lines, each with its line break, without a copy."""
    ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n")) + 1
    return cut_at(content, ends)


def cut_at(content: bytes, ends: np.ndarray) -> pa.Array:
    buffers = map(pa.py_buffer, (np.r_[0, ends].astype(np.int32), content))
    return pa.StringArray.from_buffers(len(ends), *buffers)


def numbered_lines(
    blocks: Iterable[str], first: int
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    for block in filter(None, blocks):
        lines = split_lines(block.encode())
        yield lines, np.arange(first, first := first + len(lines))


def _check_lines(name: str, block: str, lines_above: int) -> None:
    last = block.rfind("\n", 0, -1) + 1  # No other line of a block can be too long.
    if (at := block.find("\0")) >= 0:
        problem = (
            "a zero byte, so this is no text. Save the data as CSV or Parquet or, for "
            "UTF-16, pass encoding='utf-16-le'"
        )
    elif len(block) - (at := last) - 1 > MAX_LINE_LENGTH:
        problem = (
            f"longer than the limit of {MAX_LINE_LENGTH:,} characters; write one "
            "interaction a line"
        )
    else:
        return
    line = lines_above + block.count("\n", 0, at) + 1
    raise InputError(f"{name}, line {line}: {problem}")


def _mend(block: str, stream: Stream, encoding: str | None) -> str:
    """Byte by byte, since a log that several programs wrote to mixes encodings.
    ``charset_normalizer`` picks one for all lines, and so splits an id in two."""
    try:
        block.encode()
    except UnicodeEncodeError:
        if encoding:  # Some codecs let unpaired surrogates through.
            raise
        stream.warnings["encoding"] = (
            f"{stream.name} is not UTF-8, and was read as Latin-1 (Windows-1252); if "
            "its text looks wrong, pass 'encoding'"
        )
        return block.translate(WINDOWS_1252)
    return block

"""From bytes to blocks of whole lines."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.read.streams import Stream, reporting_damage
from torch_geometric_cagcn.errors import InputError

BLOCK_SIZE = 2 << 20
MAX_LINE_LENGTH = 16 << 20
WINDOWS = "cp1252"
_NOT_VALID = re.compile("[\ud800-\udfff]")
_UTF_8_LINE = re.compile("^[\0-\t\v-\x7f]*+[^\n\ud800-\udfff]+$", re.MULTILINE)


def read_blocks(
    stream: Stream, encoding: str | None, usual_encoding: str | None = None
) -> Iterator[str]:
    """Reads once, front to back, so that pipes work. Every line ends in ``\\n``.

    ``usual_encoding`` is that of earlier files, and applies unless this one is Unicode.
    """
    with reporting_damage(stream.name):
        if encoding is None and stream.starts_with(rb"\xff\xfe|\xfe\xff"):
            encoding = "utf-16"
        elif encoding is None and stream.starts_with(rb"[^\0]*\0"):
            encoding = usual_encoding
        stream.form["encoding"], size, line = encoding, 0, 1
        for block in _blocks(stream, encoding or "utf-8"):
            if not block.isascii():
                block = _decoded(stream, block, line, encoding, usual_encoding)
            stream.check_expansion(size := size + len(block))
            # Each part has a BOM.
            block = _with_line_feeds(block.replace("\ufeff", ""))
            block += "" if block.endswith("\n") else "\n"
            _check_lines(stream.name, block, line)
            line += block.count("\n")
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
    """A byte that is not valid stays in the text, as a lone surrogate."""
    try:
        with io.TextIOWrapper(stream.file, encoding, "surrogateescape", "") as text:
            while block := text.read(BLOCK_SIZE):
                yield block + text.readline(MAX_LINE_LENGTH + 1)
    except LookupError:
        raise InputError(
            f"{argument('encoding')} must be a known one (got {encoding!r})"
        ) from None
    except UnicodeError:
        raise InputError(f"{stream.name} is not valid {encoding}; {_cure()}") from None


def _decoded(
    stream: Stream, block: str, line: int, given: str | None, usual: str | None
) -> str:
    """Unless an encoding is ``given``, the first block that is not ASCII decides it."""
    other = usual if usual and not usual.lower().startswith("utf") else WINDOWS
    encoding = stream.form["encoding"] or (
        other if _NOT_VALID.search(block) else "utf-8"
    )
    if stream.form["encoding"] is None and encoding not in ("utf-8", usual):
        stream.warnings["encoding"] = (
            f"{stream.name} is not UTF-8, and was read as Latin-1 (Windows-1252); if "
            f"its text looks wrong, pass {argument('encoding')}"
        )
    stream.form["encoding"] = encoding
    found, problem = None, f"not valid {encoding}"
    if not given and encoding != "utf-8":
        # Windows-1252 would decode lines of UTF-8 too, but garble their ids.
        if encoding == WINDOWS and (found := _UTF_8_LINE.search(block)):
            problem = "UTF-8, unlike other lines"
        else:
            block = block.encode(errors="surrogateescape").decode(
                encoding, "surrogateescape"
            )
    if found := found or _NOT_VALID.search(block):
        line += block.count("\n", 0, found.start())
        raise InputError(f"{stream.name}, line {line}: {problem}; {_cure()}")
    return block


def _with_line_feeds(block: str) -> str:
    """Where line ends are mixed, those inside a quoted cell are part of its text."""
    if "\r" not in block:
        return block
    counts = {block.count(end) for end in ("\r", "\n", "\r\n")} if '"' in block else {0}
    if len(counts) > 1 and "\n" in block:
        cell = r'(?<![^,;|\s])"[^"]*(?:""[^"]*)*"(?![^,;|\s])'
        return re.sub(f"({cell})|\r\n?", lambda found: found[1] or "\n", block)
    return block.replace("\r\n", "\n").replace("\r", "\n")


def _check_lines(name: str, block: str, first_line: int) -> None:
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
    line = first_line + block.count("\n", 0, at)
    raise InputError(f"{name}, line {line}: {problem}")


def _cure() -> str:
    return (
        "save the whole file as UTF-8, or pass its one encoding as "
        f"{argument('encoding')}"
    )

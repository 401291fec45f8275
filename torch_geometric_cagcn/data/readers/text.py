"""From bytes to blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
from charset_normalizer import from_bytes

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
        decoder = _Decoder(stream, encoding, usual_encoding)
        for block in decoder.blocks():
            stream.check_expansion(size := size + len(block))
            block = decoder.decode(block, num_lines)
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


def numbered_lines(
    blocks: Iterable[str], first: int
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    for block in filter(None, blocks):
        lines = split_lines(block.encode())
        yield lines, np.arange(first, first := first + len(lines))


class _Decoder:
    """The first block that is not ASCII decides the encoding of a file."""

    def __init__(self, stream: Stream, given: str | None, usual: str | None) -> None:
        self.stream, self.encoding, self.is_given = stream, given, given is not None
        self.usual = usual
        if given is None and stream.starts_with(rb"\xff\xfe|\xfe\xff"):
            self.encoding = "utf-16"
        elif given is None and usual and _is_wide(usual):
            self.encoding = usual if stream.starts_with(rb"[^\0]*\0") else None
            self.usual = None
        self.is_wide = self.encoding is not None and _is_wide(self.encoding)

    def blocks(self) -> Iterator[str]:
        """Wide text is decoded here. Other bytes pass as Latin-1, unchanged."""
        encoding = self.encoding if self.is_wide else "latin-1"
        try:
            with io.TextIOWrapper(self.stream.file, encoding) as text:
                while block := text.read(BLOCK_SIZE):
                    yield block + text.readline(MAX_LINE_LENGTH + 1)
        except UnicodeError:
            raise InputError(
                f"{self.stream.name} is not valid {encoding}; pass 'encoding' with the "
                "right one"
            ) from None

    def decode(self, block: str, lines_above: int) -> str:
        if self.encoding is None and block.isascii():
            return block
        content = b"" if self.is_wide else block.encode("latin-1")
        self.encoding = self.encoding or self._detect(content)
        self.stream.form["encoding"] = self.encoding
        if self.is_wide:
            return block
        try:
            if self.encoding != "utf-8" and not self.is_given:
                self._refuse_utf_8(content, lines_above)
            text = content.decode(self.encoding)
            text.encode()  # Some codecs let unpaired surrogates through.
            return text
        except UnicodeError as error:
            line = lines_above + content.count(b"\n", 0, error.start) + 1  # type: ignore[attr-defined]
            raise InputError(
                f"{self.stream.name}, line {line}: not valid {self.encoding}; save the "
                "whole file in one encoding, and name it in 'encoding' unless it is "
                "UTF-8"
            ) from None

    def _detect(self, content: bytes) -> str:
        legacy = self.usual if self.usual not in (None, "utf-8") else WINDOWS
        fitting = from_bytes(content, cp_isolation=["utf_8"], threshold=np.inf)
        if fitting:
            return "utf-8"
        if legacy != self.usual:
            self.stream.warnings["encoding"] = (
                f"{self.stream.name} is not UTF-8, and was read as Latin-1 "
                "(Windows-1252); if its text looks wrong, pass 'encoding'"
            )
        return legacy or WINDOWS

    def _refuse_utf_8(self, content: bytes, lines_above: int) -> None:
        """Any bytes pass for Windows-1252, so lines of UTF-8 would be garbled."""
        if self.encoding != WINDOWS or not re.search(
            rb"[\xc2-\xf4][\x80-\xbf]", content
        ):
            return
        for number, line in enumerate(content.split(b"\n"), lines_above + 1):
            if not line.isascii() and "\ufffd" not in line.decode("utf-8", "replace"):
                raise InputError(
                    f"{self.stream.name}, line {number}: UTF-8, but other lines are "
                    "not; save the whole file in one encoding, or pass 'encoding'"
                )


def _is_wide(encoding: str) -> bool:
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    except LookupError:
        raise InputError(f"'encoding' must be a known one (got {encoding!r})") from None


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

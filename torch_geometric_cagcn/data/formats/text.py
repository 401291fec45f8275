"""From bytes to blocks of whole lines."""

import codecs
import io
from collections.abc import Iterator

import numpy as np

from torch_geometric_cagcn.data.formats.streams import Stream, reporting_damage
from torch_geometric_cagcn.errors import InputError

BLOCK_SIZE = 2 << 20
MAX_LINE_LENGTH = 16 << 20

# What each byte that is not UTF-8 means in Windows-1252, which includes Latin-1.
WINDOWS_1252 = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte)
    for byte in range(128, 256)
}


class TextFile:
    """Reads once, front to back, so that pipes work. Every line ends in ``\\n``."""

    def __init__(self, stream: Stream, encoding: str | None) -> None:
        if encoding is None and stream.starts_with(b"\xff\xfe", b"\xfe\xff"):
            encoding = "utf-16"
        try:
            self._text = io.TextIOWrapper(
                stream.file,
                encoding or "utf-8",
                errors="strict" if encoding else "surrogateescape",
            )
        except LookupError:
            raise InputError(f"--encoding {encoding!r} is not known") from None
        self.name = stream.name
        self.encoding = codecs.lookup(encoding or "utf-8").name
        self.is_encoding_guessed = False
        self.next_line = 1
        self._stream = stream
        self._size = self._lines_decoded = 0
        self._ahead = ""

    def peek(self) -> str:
        """The next block, which stays unread."""
        self._ahead = self._ahead or self._decode(BLOCK_SIZE)
        return self._ahead

    def skip_lines(self, count: int) -> None:
        self._ahead = self.peek().split("\n", count)[count]
        self.next_line += count

    def blocks(self) -> Iterator[tuple[str, np.ndarray]]:
        """Blocks of text, with the numbers of their lines."""
        while block := self.peek():
            first, self._ahead = self.next_line, ""
            self.next_line = self._lines_decoded + 1
            yield block, np.arange(first, self.next_line)

    def read_line(self) -> str:
        """One more line, for a row that goes on past the end of its block."""
        self.next_line += 1
        return self._decode(0)

    def _decode(self, size: int) -> str:
        try:
            with reporting_damage(self.name):
                text = self._text.read(size) + self._text.readline(MAX_LINE_LENGTH + 1)
            text = text if text.isascii() else self._mend(text)
        except UnicodeError:
            raise InputError(
                f"{self.name} is not valid {self.encoding}; name its --encoding"
            ) from None
        self._size += len(text)
        self._stream.check_expansion(self._size)
        if "\0" in text:
            line = self._lines_decoded + text.count("\n", 0, text.index("\0")) + 1
            raise InputError(
                f"{self.name}, line {line}: a zero byte, so this is no text. Save "
                "the data as CSV or Parquet or, for UTF-16, pass --encoding utf-16-le"
            )
        if text and not text.endswith("\n"):
            text += "\n"
        self._lines_decoded += text.count("\n")
        # A block is shorter than the limit, so only its last line can exceed it.
        if len(text) - text.rfind("\n", 0, -1) - 2 > MAX_LINE_LENGTH:
            raise InputError(
                f"{self.name}, line {self._lines_decoded}: longer than the limit of "
                f"{MAX_LINE_LENGTH:,} characters; write one interaction a line"
            )
        return text

    def _mend(self, text: str) -> str:
        try:
            text.encode()
        except UnicodeEncodeError:
            if self._text.errors == "strict":  # Some codecs let half characters by.
                raise
            self.is_encoding_guessed = True
            text = text.translate(WINDOWS_1252)
        return text.replace("\ufeff", "")  # Joined files have a BOM in the middle.

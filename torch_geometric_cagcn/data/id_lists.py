"""Reading a plain list of ids."""

import warnings
from pathlib import Path

from torch_geometric_cagcn.data.formats.streams import open_streams
from torch_geometric_cagcn.data.formats.text import TextFile


def read_ids(path: Path, encoding: str | None = None) -> list[str]:
    """One id a line; blank lines are passed over."""
    lines: list[str] = []
    for stream in open_streams(path, None):
        text = TextFile(stream, encoding)  # Held, so that it outlives its open file.
        for block, _ in text.blocks():
            lines += block.split("\n")
    ids = [line.strip() for line in lines if line.strip()]
    if not ids:
        warnings.warn(f"'{path}' lists no id", stacklevel=2)
    return ids

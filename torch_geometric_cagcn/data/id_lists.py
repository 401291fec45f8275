"""Reading a plain list of ids."""

import warnings
from pathlib import Path

from torch_geometric_cagcn.data.formats.streams import open_streams
from torch_geometric_cagcn.data.formats.text import TextFile


def read_ids(path: Path) -> list[str]:
    """One id a line; blank lines are passed over."""
    lines: list[str] = []
    for stream in open_streams(path, None):
        for block, _ in TextFile(stream, None).blocks():
            lines += block.removeprefix("\ufeff").split("\n")
    ids = [line.strip() for line in lines if line.strip()]
    if not ids:
        warnings.warn(f"'{path}' lists no id", stacklevel=2)
    return ids

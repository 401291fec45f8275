"""Choosing the parser for a source, by its content rather than its name."""

import os
import re
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_geometric_cagcn.data.formats.delimited import delimited_table
from torch_geometric_cagcn.data.formats.detection import find_format
from torch_geometric_cagcn.data.formats.frames import frame_table, parquet_table
from torch_geometric_cagcn.data.formats.json_lines import (
    json_array_table,
    json_lines_table,
)
from torch_geometric_cagcn.data.formats.layout import NameCounter, find_layout
from torch_geometric_cagcn.data.formats.lists import list_table
from torch_geometric_cagcn.data.formats.streams import RATINGS, list_files, open_streams
from torch_geometric_cagcn.data.formats.table import Table
from torch_geometric_cagcn.data.formats.text import TextFile
from torch_geometric_cagcn.errors import InputError, check_choice
from torch_geometric_cagcn.progress import progress_bar

FORMATS = ("table", "lists", "counted-lists")

# Text that would otherwise pass for lists of items.
FOREIGN = {
    r"\s*<(!doctype|html|\?xml)": "a web page or XML; save the data as CSV",
    r"version https://git-lfs": "only a Git LFS pointer; run 'git lfs pull'",
    r"%%MatrixMarket": "a Matrix Market file; pass the result of 'scipy.io.mmread'",
}


@dataclass
class Opener:
    count_names: NameCounter
    format: str | None = None
    header: bool | None = None
    encoding: str | None = None
    progress: bool = False
    favourite: str = RATINGS  # The file to take from a folder of different ones.

    def tables(self, source: Any) -> Generator[Table, None, None]:
        """Each table is open only until the next one is asked for."""
        if self.format is not None:
            check_choice("format", self.format, FORMATS)
        paths = source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            yield frame_table(source)
            return
        if not paths:
            raise InputError("The list of files to read is empty")

        paths = [Path(path).expanduser() for path in paths]
        files = [file for path in paths for file in list_files(path, self.favourite)]
        size = sum(file.stat().st_size for file in files)
        with progress_bar(
            "Reading", size or None, self.progress, unit="B", unit_scale=True
        ) as bar:
            for file in files:
                for stream in open_streams(file, bar.update, self.favourite):
                    if stream.starts_with(b"PAR1\x15"):
                        yield parquet_table(stream)
                        continue
                    text = TextFile(stream, self.encoding)
                    yield (table := self._text_table(text))
                    if text.is_encoding_guessed:  # Known only once all is read.
                        table.doubts["encoding"] = (
                            f"{text.name} is not UTF-8, and was read as Latin-1 "
                            "(Windows-1252); if ids look wrong, pass --encoding"
                        )

    def _text_table(self, text: TextFile) -> Table:
        start = text.peek()
        if found := re.match(r'((?:(?://|#|```).*\n)*)\s*\{\s*["}]', start):
            text.skip_lines(found[1].count("\n"))  # Remarks above the first object.
            return json_lines_table(text)
        if re.match(r"\s*\[\s*[][{]", start):
            return json_array_table(text)
        for pattern, problem in FOREIGN.items():
            if re.match(pattern, start, re.IGNORECASE):
                raise InputError(f"{text.name} is {problem}")

        layout = find_layout(start, self.count_names, self.header)
        format = self.format or find_format(layout, text.name)
        if format == "table":
            table = delimited_table(text, layout)
        else:
            table = list_table(text, layout, is_counted=format == "counted-lists")
        # Lists that differ in length do not come from a data frame.
        is_grid = format == "table" or len(set(map(len, layout.rows))) == 1
        if layout.may_hold_header and is_grid:
            table.doubts["header"] = (
                f"The first row of {text.name}, {', '.join(layout.rows[0][:6])}, was "
                "read as data. If it only numbers the columns, pass --header; if not, "
                "--no-header ends this warning"
            )
        return table

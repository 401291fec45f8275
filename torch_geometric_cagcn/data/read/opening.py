"""Choosing the parser for a source, by its content rather than its name."""

import csv
import io
import os
import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.data.guess.form import (
    NameCounter,
    guess_format,
    guess_layout,
    usual_width,
)
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read import streams
from torch_geometric_cagcn.data.read.delimited import delimited_table, list_table
from torch_geometric_cagcn.data.read.frames import frame_table, parquet_table
from torch_geometric_cagcn.data.read.json import (
    json_array_table,
    json_lines_table,
)
from torch_geometric_cagcn.data.read.table import ABOVE_TABLE, Positions, Rows, Table
from torch_geometric_cagcn.data.read.text import read_blocks
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import progress_bar

ABOVE_HEADER = "a place above the header"
# Any remarks, and then an object or an array.
JSON_START = r'((?:(?://|#|```).*\n)*)\s*(?:(\{)\s*["}]|\[\s*[][{])'
# Text that would otherwise pass for lists of items.
FOREIGN = {
    r"\s*<(!doctype|html|\?xml)": "a web page or XML; save the data as CSV",
    r"version https://git-lfs": "only a Git LFS pointer; run 'git lfs pull'",
    r"%%MatrixMarket": "a Matrix Market file; pass the result of 'scipy.io.mmread'",
}


@dataclass
class Opener:
    count_names: NameCounter
    given: ReadingProfile
    like: ReadingProfile = field(default_factory=ReadingProfile)  # Of earlier files.
    progress: bool = False
    preferred: str = r"ratings\.(csv|dat|txt)|u\.data"  # Among a folder's files.

    def tables(self, source: Any) -> Generator[Table, None, None]:
        """Each table is open only until the next one is asked for."""
        paths = source if isinstance(source, list | tuple) else [source]
        if not all(isinstance(path, str | os.PathLike) for path in paths):
            yield frame_table(source)
            return
        if not paths:
            raise InputError("The list of files to read is empty")
        paths = [Path(path).expanduser() for path in paths]
        files = [f for path in paths for f in streams.list_files(path, self.preferred)]
        size = sum(file.stat().st_size for file, _ in files) or None
        bar = progress_bar("Reading", size, self.progress, unit="B", unit_scale=True)
        with bar:
            for file in files:
                for stream in streams.open_streams(*file, self.preferred, bar.update):
                    yield from self.tables_of(stream)

    def tables_of(self, stream: streams.Stream) -> Iterator[Table]:
        if stream.starts_with(rb"PK\x03\x04|\xd0\xcf\x11\xe0"):
            for name, text in self._sheets(stream):
                yield self.text_table(name, iter([text]), stream)
            return
        keys = _partition_keys(stream.part)
        if stream.starts_with(rb"PAR1\x15"):
            yield _with_constants(parquet_table(stream), keys)
            return
        opener = replace(self, count_names=lambda row: self.count_names([*row, *keys]))
        blocks = read_blocks(stream, self.given.encoding, self.like.encoding)
        table = opener.text_table(stream.name, blocks, stream)
        yield _with_constants(table, keys)

    def _sheets(self, stream: streams.Stream) -> Iterator[tuple[str, str]]:
        """As CSV, so that titles and headers are found as in any text."""
        from python_calamine import CalamineError, load_workbook

        try:
            book = load_workbook(stream.file)
            sheets = {}
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                sheets[name] = sheet.to_python(skip_empty_area=False)
        except CalamineError as error:
            raise InputError(
                f"{stream.name} cannot be read as a workbook ({error}); save the sheet "
                "as CSV"
            ) from None
        filled = [name for name, rows in sheets.items() if rows]
        named = [
            name
            for name in filled
            if any(self.count_names([*map(str, row)]) > 1 for row in sheets[name][:50])
        ]
        chosen = streams.choose_parts(Path(stream.name[1:-1]), named or filled, "")
        if others := [name for name in filled if name not in chosen]:
            stream.warnings["sheets"] = f"Of {stream.name}, {others} was not read"
        for name in chosen:
            text = io.StringIO()
            csv.writer(text, lineterminator="\n").writerows(
                # A workbook holds every number as a float.
                [str(c).removesuffix(".0") if type(c) is float else c for c in row]
                for row in sheets[name]
            )
            yield f"{stream.name[:-1]}/{name}'", text.getvalue().replace("\r", "")

    def text_table(
        self, name: str, blocks: Iterator[str], stream: streams.Stream
    ) -> Table:
        warnings = stream.warnings
        top = next(blocks, "")
        if found := re.match(JSON_START, top):
            blocks = chain([top[found.end(1) :]], blocks)
            if found[2]:
                table = json_lines_table(name, blocks, found[1].count("\n") + 1)
            else:
                table = json_array_table(name, "".join(blocks))
            return replace(table, warnings=warnings, form=stream.form)
        for pattern, problem in FOREIGN.items():
            if re.match(pattern, top, re.IGNORECASE):
                raise InputError(f"{name} is {problem}")

        given, like = self.given, self.like
        layout = guess_layout(top, self.count_names, given.header, given.separator)
        if layout.may_hold_header and isinstance(like.user_column, int):
            layout = guess_layout(top, self.count_names, like.header, given.separator)
        format = given.format or guess_format(layout, name, like)
        stream.form.update(
            format=format, separator=layout.separator, header=layout.has_labels
        )
        blocks = chain([top.split("\n", layout.start)[-1]], blocks)
        if format == "table":
            are_positions = f"{given.user_column}{given.item_column}".isdecimal()
            may_pad = are_positions or like.num_columns == usual_width(layout.rows)
            table = delimited_table(name, blocks, layout, may_pad)
        else:
            table = list_table(name, blocks, layout, format)
        # Lists that differ in length do not come from a data frame.
        is_grid = format == "table" or len(set(map(len, layout.rows))) == 1
        if layout.may_hold_header and is_grid:
            warnings["header"] = (
                f"The first row of {name}, {', '.join(layout.rows[0][:6])}, was read "
                "as data. If it only numbers the columns, pass "
                f"{argument_with('header', True)}; if not, "
                f"{argument_with('header', False)} ends this warning"
            )
        elif (
            given.header is None
            and layout.header
            and not self.count_names(layout.header)
        ):
            warnings["header"] = (
                f"The row {', '.join(layout.header[:6])} of {name} was taken for a "
                f"header. If it is data, pass {argument_with('header', False)}; if "
                f"not, {argument_with('header', True)}"
            )
        above = {
            ABOVE_TABLE: np.array(layout.titles),
            ABOVE_HEADER: np.array(layout.doubtful_titles),
        }
        return replace(table, warnings=warnings, skipped=above, form=stream.form)


def _partition_keys(part: str) -> dict[str, str | None]:
    """Of folders such as ``day=1/``. As text, since Arrow would turn 007 into 7."""
    names = [name.partition("=")[0] for name in part.split("/")[:-1] if "=" in name]
    if not names:
        return {}
    from pyarrow.dataset import HivePartitioning, get_partition_keys

    scheme = HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return dict.fromkeys(names) | get_partition_keys(scheme.parse(part))


def _with_constants(table: Table, constants: dict[str, str | None]) -> Table:
    constants = {k: v for k, v in constants.items() if k not in (table.header or [])}
    if not constants or not table.width:
        return table
    values = [pa.scalar(value, pa.string()) for value in constants.values()]

    def batches(wanted: Positions) -> Iterator[Rows]:
        own = {role: p for role, p in wanted.items() if p < table.width}
        for rows in table.batches(own or {"any": 0}):
            rows.columns = {
                role: rows.columns[role]
                if role in own
                else pa.repeat(values[position - table.width], len(rows.lines))
                for role, position in wanted.items()
            }
            yield rows

    header = None if table.header is None else [*table.header, *constants]
    sample = [table.cells(position) for position in range(table.width)]
    sample += [[value or ""] * len(sample[0]) for value in constants.values()]
    return replace(table, header=header, sample=sample, batches=batches)

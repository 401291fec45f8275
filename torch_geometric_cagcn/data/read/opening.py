"""Choosing the parser for a source, by its content rather than its name."""

import csv
import io
import os
import re
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.layout import (
    WINDOWS_1252,
    NameCounter,
    guess_layout,
)
from torch_geometric_cagcn.data.profile import EMPTY_PROFILE, ReadingProfile
from torch_geometric_cagcn.data.read import files
from torch_geometric_cagcn.data.read.delimited import delimited_table
from torch_geometric_cagcn.data.read.frames import frame_table, parquet_table
from torch_geometric_cagcn.data.read.json import json_array_table, json_lines_table
from torch_geometric_cagcn.data.read.table import Batch, Positions, Table
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.progress import progress_bar

# Any comments, and then an object or an array.
_JSON_START = r'((?:(?://|#|```).*\n)*)\s*(?:(\{)\s*["}]|\[\s*[][{])'
# Text that would otherwise be read as lists of items.
_UNSUPPORTED = {
    r"\s*<(!doctype|html|\?xml)": "a web page or XML; save the data as CSV",
    r"version https://git-lfs": "only a Git LFS pointer; run 'git lfs pull'",
    r"%%MatrixMarket": "a Matrix Market file; pass the result of 'scipy.io.mmread'",
}


def open_tables(
    source: Any,
    count_names: NameCounter,
    given: ReadingProfile,
    like: ReadingProfile = EMPTY_PROFILE,
    progress: bool = False,
    preferred: str = r"ratings\.(csv|dat|txt)|u\.data",
    parse_text: Callable[[str, str], Table] | None = None,
) -> Generator[Table, None, None]:
    """Yields each frame, file or sheet. A table is open until the next is asked for.

    ``like`` is the profile of earlier files, and ``preferred`` picks a file in a folder
    or an archive. ``parse_text(name, text)`` replaces the parser of text files.
    """

    def delimited(name: str, top: str, rest: Iterator[str], keys: list[str]) -> Table:
        layout = guess_layout(name, top, lambda r: count_names(r + keys), given, like)
        blocks = chain([top.split("\n", layout.start)[-1]], rest)
        return delimited_table(name, blocks, layout)

    def text_table(name: str, blocks: Iterator[str], keys: list[str]) -> Table:
        top = next(blocks, "")
        if found := re.match(_JSON_START, top):
            blocks = chain([top[found.end(1) :]], blocks)
            if found[2]:
                return json_lines_table(name, blocks, found[1].count("\n") + 1)
            return json_array_table(name, "".join(blocks))
        for pattern, problem in _UNSUPPORTED.items():
            if re.match(pattern, top, re.IGNORECASE):
                raise InputError(f"{name} is {problem}")
        if parse_text:
            return parse_text(name, top + "".join(blocks))
        return delimited(name, top, blocks, keys)

    def tables_in(stream: files.Stream) -> Iterator[Table]:
        keys = _partition_keys(stream.member)
        if stream.starts_with(rb"PK\x03\x04|\xd0\xcf\x11\xe0"):
            sheets, others = _read_sheets(stream, count_names)
            for name, text in sheets.items():
                table = delimited(name, text, iter([]), [])
                if others:
                    table.warnings.append(f"Of {stream.name}, {others} was not read")
                yield table
        elif stream.starts_with(rb"PAR1\x15"):
            yield _with_constants(parquet_table(stream), keys)
        else:
            blocks = files.read_blocks(stream, given.encoding, like.encoding)
            table = _with_constants(text_table(stream.name, blocks, list(keys)), keys)
            yield table
            table.layout["encoding"] = stream.encoding  # The last block may decide it.
            is_expected = stream.encoding in (given.encoding, like.encoding)
            if stream.encoding == WINDOWS_1252 and not is_expected:
                table.warnings.append(
                    f"{stream.name} is not UTF-8, and was read as Latin-1 "
                    "(Windows-1252); if its text looks wrong, pass "
                    f"{argument('encoding')}"
                )

    paths = source if isinstance(source, list | tuple) else [source]
    if paths and all(isinstance(each, pa.Table) for each in paths):
        yield from map(frame_table, paths)
        return
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        yield frame_table(source)
        return
    if not paths:
        raise InputError("The list of files to read is empty")
    paths = [Path(path).expanduser() for path in paths]
    found = [file for path in paths for file in files.list_files(path, preferred)]
    size = sum(path.stat().st_size for path, _ in found) or None
    with progress_bar("Reading", size, progress, unit="B", unit_scale=True) as bar:
        for path, member in found:
            for stream in files.open_streams(path, member, preferred, bar.update):
                yield from tables_in(stream)


def _read_sheets(
    stream: files.Stream, count_names: NameCounter
) -> tuple[dict[str, str], list[str]]:
    """The sheets with data, as CSV so that headers are found as in any text, and the
    names of the other sheets that are not empty.
    """
    from python_calamine import CalamineError, load_workbook

    sheets = {}
    try:
        book = load_workbook(stream.file)
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            if rows := sheet.to_python(skip_empty_area=False):
                sheets[name] = rows
    except CalamineError as error:
        raise InputError(
            f"{stream.name} cannot be read as a workbook ({error}); save the sheet "
            "as CSV"
        ) from None
    with_header = [
        name
        for name, rows in sheets.items()
        if any(count_names([*map(str, row)]) > 1 for row in rows[:50])
    ]
    chosen = files.choose_members(Path(stream.name[1:-1]), with_header or [*sheets], "")
    texts = {}
    for name in chosen:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            # A workbook holds every number as a float.
            [str(c).removesuffix(".0") if type(c) is float else c for c in row]
            for row in sheets[name]
        )
        texts[f"{stream.name[:-1]}/{name}'"] = text.getvalue().replace("\r", "")
    return texts, [name for name in sheets if name not in chosen]


def _partition_keys(member: str) -> dict[str, str | None]:
    """The values of folders such as ``day=1/``, as text so that 007 stays 007."""
    names = [name.partition("=")[0] for name in member.split("/")[:-1] if "=" in name]
    if not names:
        return {}
    from pyarrow.dataset import HivePartitioning, get_partition_keys

    scheme = HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return dict.fromkeys(names) | get_partition_keys(scheme.parse(member))


def _with_constants(table: Table, constants: dict[str, str | None]) -> Table:
    """Appends a column for each of the ``constants``."""
    constants = {k: v for k, v in constants.items() if k not in (table.header or [])}
    if not constants or not table.width:
        return table
    values = [pa.scalar(value, pa.string()) for value in constants.values()]

    def batches(wanted: Positions) -> Iterator[Batch]:
        own = {role: p for role, p in wanted.items() if p < table.width}
        for batch in table.batches(own or {"any": 0}):
            batch.columns = {
                role: batch.columns[role]
                if role in own
                else pa.repeat(values[position - table.width], len(batch.lines))
                for role, position in wanted.items()
            }
            yield batch

    header = None if table.header is None else [*table.header, *constants]
    sample = [table.cells(position) for position in range(table.width)]
    sample += [[value or ""] * len(sample[0]) for value in constants.values()]
    return replace(table, header=header, sample=sample, batches=batches)

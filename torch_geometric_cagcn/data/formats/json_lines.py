"""JSON objects: one a line, or all in one array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from torch_geometric_cagcn.data.formats.table import Batch, Table
from torch_geometric_cagcn.data.formats.text import TextFile
from torch_geometric_cagcn.errors import InputError

SAMPLE_LINES = 1_000
ARROW_TYPES = {int: pa.int64(), float: pa.float64()}

Record = dict[str, Any]

# Numbers stay text, so that long ids keep every digit.
_as_written = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None
)


def json_lines_table(text: TextFile) -> Table:
    first_lines = text.peek().split("\n", SAMPLE_LINES)[:-1]
    types: dict[str, pa.DataType] = {}
    for number, line in enumerate(first_lines, text.next_line):
        if line.strip(" \t`"):
            for key, value in _parse(
                text.name, line, number, json.JSONDecoder()
            ).items():
                if types.get(key) in (None, pa.null(), pa.int64()):
                    known = pa.null() if value is None else pa.string()
                    types[key] = ARROW_TYPES.get(type(value), types.get(key) or known)
    header = _names(types)

    def batches(positions: list[int]) -> Iterator[Batch]:
        keys = [header[position] for position in positions]
        # Ids must not pass through floating point.
        exact = {key: pa.string() for key in keys[:2] if types[key] == pa.float64()}
        schema = pa.schema({key: types[key] for key in keys} | exact)
        for block, lines in text.blocks():
            table = _parse_uniform(block, schema)
            if table is not None and len(table) == len(lines):
                columns = [table[key].combine_chunks() for key in keys]
                ids = [column.cast(pa.string()) for column in columns[:2]]
                yield Batch(ids + columns[2:], lines)
                continue
            numbered = zip(block[:-1].split("\n"), lines, strict=True)
            records = {
                number: _parse(text.name, line, number, _as_written)
                for line, number in numbered
                if line.strip(" \t`")
            }
            yield _to_batch(text.name, records, keys)

    return Table(text.name, "JSON Lines", header, batches)


def json_array_table(text: TextFile) -> Table:
    content = "".join(block for block, _ in text.blocks())
    rows = _parse(text.name, content, 1, _as_written, expected=list)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{text.name}: the JSON array must hold one object a row")
    header = _names(key for row in rows for key in row)

    def batches(positions: list[int]) -> Iterator[Batch]:
        keys = [header[position] for position in positions]
        yield _to_batch(text.name, dict(enumerate(rows, 1)), keys)

    return Table(text.name, "JSON array", header, batches, unit="row")


def _names(keys: Iterable[str]) -> list[str]:
    """JSON can escape half a character, which no text may hold."""
    return [key for key in dict.fromkeys(keys) if not re.search("[\ud800-\udfff]", key)]


def _parse_uniform(block: str, schema: pa.Schema) -> pa.Table | None:
    """With Arrow, which is fast, provided that each key keeps to one type."""
    content = block.encode()
    try:
        return pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
        )
    except pa.ArrowInvalid:
        return None


def _parse(
    name: str, text: str, line: int, decoder: json.JSONDecoder, expected: type = dict
) -> Any:
    try:
        value = decoder.decode(text)
        if isinstance(value, expected):
            return value
        problem = "not an object"
    except json.JSONDecodeError as error:
        line, problem = line + error.lineno - 1, error.msg
    except (RecursionError, ValueError):
        problem = "too deep or too long"
    raise InputError(
        f"{name}, line {line}: bad JSON ({problem}); write one object a line, "
        'such as {"user": "a", "item": "b"}'
    )


def _to_batch(name: str, records: dict[int, Record], keys: list[str]) -> Batch:
    columns = []
    for key in keys:
        try:
            columns.append(
                pa.array([r.get(key) for r in records.values()], pa.string())
            )
        except (pa.ArrowTypeError, pa.ArrowInvalid, UnicodeError):
            raise InputError(
                f"{name}: {key!r} must hold one text or number a row; write one flat "
                "object for each interaction"
            ) from None
    return Batch(columns, np.array(list(records), dtype=np.int64))

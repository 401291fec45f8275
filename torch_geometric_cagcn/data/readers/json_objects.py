"""JSON objects: one a line, or all in one array. A nested key is ``outer.inner``."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from torch_geometric_cagcn.data.readers.table import ID_ROLES, Positions, Rows, Table
from torch_geometric_cagcn.data.readers.text import numbered_lines
from torch_geometric_cagcn.errors import InputError

SAMPLE_LINES = 1_000
# Numbers stay text, so that long ids keep every digit.
AS_WRITTEN = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=lambda _: None
)

Records = dict[int, dict[str, Any]]  # By line.


def json_lines_table(name: str, blocks: Iterator[str], first: int) -> Table:
    top = next(blocks)
    numbered = enumerate(top.split("\n", SAMPLE_LINES)[:-1], first)
    sample = _parse_lines(name, numbered, json.JSONDecoder())
    header = _keys(sample)

    def arrow_type(role: str, key: str) -> pa.DataType:
        kinds = {type(record.get(key)) for record in sample.values()}
        if float in kinds and role not in ID_ROLES:
            return pa.float64()
        return pa.int64() if int in kinds else pa.string()

    def batches(wanted: Positions) -> Iterator[Rows]:
        keys = {role: header[position] for role, position in wanted.items()}
        schema = pa.schema({key: arrow_type(role, key) for role, key in keys.items()})
        for texts, lines in numbered_lines(chain([top], blocks), first):
            table = _read_flat(texts.buffers()[2], schema)
            if table is None or len(table) != len(lines):
                numbered = zip(lines.tolist(), texts.to_pylist(), strict=True)
                yield _to_rows(name, _parse_lines(name, numbered, AS_WRITTEN), keys)
                continue
            columns = {role: table[key].combine_chunks() for role, key in keys.items()}
            ids = {r: c.cast(pa.string()) for r, c in columns.items() if r in ID_ROLES}
            yield Rows(columns | ids, lines)

    return Table(name, "JSON Lines", header, batches)


def json_array_table(name: str, content: str) -> Table:
    rows = _parse(name, content, 1, AS_WRITTEN, list)
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{name}: the JSON array must hold one object a row")
    records = dict(enumerate(map(_flatten, rows), 1))
    header = _keys(records)

    def batches(wanted: Positions) -> Iterator[Rows]:
        yield _to_rows(name, records, {role: header[p] for role, p in wanted.items()})

    return Table(name, "JSON array", header, batches, unit="row")


def _read_flat(content: pa.Buffer, schema: pa.Schema) -> pa.Table | None:
    """Arrow is three times as fast as ``json``, which is left with what Arrow refuses:
    a key of mixed types, a number past 64 bits, and naming a faulty line."""
    if not any("." in key for key in schema.names):
        with suppress(pa.ArrowInvalid):
            return pyarrow.json.read_json(
                pa.BufferReader(content),
                pyarrow.json.ReadOptions(
                    use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.json.ParseOptions(schema, unexpected_field_behavior="ignore"),
            )
    return None


def _parse_lines(
    name: str, lines: Iterable[tuple[int, str]], decoder: json.JSONDecoder
) -> Records:
    return {
        number: _flatten(_parse(name, line.rstrip(), number, decoder, dict))
        for number, line in lines
        if line.strip(" \t`\n")
    }


def _parse(
    name: str, text: str, line: int, decoder: json.JSONDecoder, expected: type
) -> Any:
    try:
        if isinstance(value := decoder.decode(text), expected):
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


def _flatten(record: dict[str, Any], depth: int = 3) -> dict[str, Any]:
    for key in [key for key, value in record.items() if depth and type(value) is dict]:
        inner = _flatten(record.pop(key), depth - 1)
        record |= {f"{key}.{name}": value for name, value in inner.items()}
    return record


def _keys(records: Records) -> list[str]:
    keys = dict.fromkeys(chain.from_iterable(records.values()))
    # JSON can hold an unpaired surrogate, which is not valid text.
    return [key for key in keys if not re.search("[\ud800-\udfff]", key)]


def _to_rows(name: str, records: Records, keys: dict[str, str]) -> Rows:
    columns = {}
    for role, key in keys.items():
        values = [record.get(key) for record in records.values()]
        try:
            columns[role] = pa.array(values)
        except (pa.ArrowException, UnicodeError):
            if role in ID_ROLES:
                raise InputError(
                    f"{name}: {key!r} must hold one text or number a row"
                ) from None
            columns[role] = pa.array(
                [None if v is None else ascii(v).strip("'") for v in values]
            )
    return Rows(columns, np.array(list(records), dtype=np.int64))

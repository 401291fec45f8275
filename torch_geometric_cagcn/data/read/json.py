"""JSON objects: one a line, or all in one array. A nested key is ``outer.inner``."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from torch_geometric_cagcn.data.read.table import (
    ID_ROLES,
    Batch,
    Positions,
    Table,
    as_sample,
    join_lines,
    matches,
    numbered_lines,
)
from torch_geometric_cagcn.errors import InputError

MAX_DEPTH = 100  # Arrow's types are recursive, and a deep one overflows the stack.
_FIRST_OBJECTS = 1_000  # They decide which keys there are.
_BARE_VALUE = r'([^\\]"\s*:\s*)(-?\d[\d.eE+-]*|true|false)(\s*[,}])'
_NOT_FINITE = r'([^\\]"\s*:\s*)(NaN|-?Infinity)(\s*[,}])'  # As Python writes them.
_ADVICE = 'write one object a line, such as {"user": "a", "item": "b"}'

Path = tuple[str, ...]  # The keys that lead to a value.
Types = dict[Path, pa.DataType]


def json_lines_table(
    name: str, blocks: Iterator[str], first: int, unit: str = "line"
) -> Table:
    place = f"{name}, {unit}"
    parts = _objects(place, blocks, first)
    top = next(parts)
    head = top[0][:_FIRST_OBJECTS]
    if _depths(join_lines(head).to_pybytes()).max(initial=0) > MAX_DEPTH:
        raise InputError(f"{name} nests values over {MAX_DEPTH} deep; {_ADVICE}")
    types: Types = {}
    samples: dict[Path, list[str]] = {}
    done = 0
    for part in _parse(place, head, top[1], None):
        for path, values in _leaves(part):
            if types.get(path, pa.null()) == pa.null():
                types[path] = values.type
            cells = samples.setdefault(path, [""] * len(head))
            cells[done : done + len(part)] = as_sample(values)
        done += len(part)
    # A key that is sometimes null, and otherwise holds an object, is not a column.
    paths = [p for p in types if p not in {other[:-1] for other in types}]

    def batches(wanted: Positions) -> Iterator[Batch]:
        chosen = {role: paths[position] for role, position in wanted.items()}
        kinds = {path: _type_to_read(types[path], r) for r, path in chosen.items()}
        for texts, lines in chain([top], parts):
            for part in _parse(place, texts, lines, kinds):
                found = dict(_leaves(part))
                columns = {role: found[path] for role, path in chosen.items()}
                for role in columns.keys() & ID_ROLES:
                    if pa.types.is_integer(columns[role].type):
                        columns[role] = columns[role].cast(pa.string())
                yield Batch(columns, lines[: len(part)])
                lines = lines[len(part) :]

    header, sample = [".".join(p) for p in paths], [samples[p] for p in paths]
    format = "JSON Lines" if unit == "line" else "JSON array"
    return Table(name, format, header, batches, sample, unit)


def json_array_table(name: str, text: str) -> Table:
    """Arrow reads lines only, so each object of the array is put on one."""
    content = text.strip(" \t\n`").replace("\n", " ").encode()
    depths, chars = _depths(content), np.frombuffer(content, np.uint8).copy()
    if depths[-1] != 0 or (depths[:-1] == 0).any():
        raise InputError(f"{name} is not one whole JSON array; {_ADVICE}")
    chars[(chars == ord(",")) & (depths == 1)] = ord("\n")
    lines = chars[1:-1].tobytes().decode() + "\n"
    return json_lines_table(name, iter([lines]), 1, "row")


def _objects(
    place: str, blocks: Iterator[str], first: int
) -> Iterator[tuple[pa.Array, np.ndarray]]:
    """The lines that are not blank, and their numbers."""
    for texts, lines in numbered_lines(blocks, first):
        if pc.starts_with(texts, "{").false_count:
            is_object = matches(texts, r"^\s*\{")
            bad = lines[~is_object & matches(texts, r"[^\s`]")]
            if len(bad):
                raise _bad_json(place, bad[0], "not an object")
            texts, lines = texts.filter(pa.array(is_object)), lines[is_object]
        yield texts, lines


def _parse(
    place: str, texts: pa.Array, lines: np.ndarray, types: Types | None
) -> Iterator[pa.Array]:
    """Arrow allows one type for each key, and gives no line numbers. So numbers among
    text are quoted, and lines that still fail are bisected to find the faulty one.
    """
    if not len(texts):
        return
    with suppress(pa.ArrowException):
        yield _read(texts, types)
        return
    try:
        quoted = pc.replace_substring_regex(texts, _BARE_VALUE, r'\1"\2"\3')
        quoted = pc.replace_substring_regex(quoted, _NOT_FINITE, r"\1null\3")
        yield _read(quoted, types and {p: _quoted_type(t) for p, t in types.items()})
    except pa.ArrowException as error:
        if len(texts) == 1:
            problem = re.sub(r"^JSON parse error: |\.? in row \d+$", "", str(error))
            raise _bad_json(place, lines[0], problem) from None
        half = len(texts) // 2
        yield from _parse(place, texts[:half], lines[:half], types)
        yield from _parse(place, texts[half:], lines[half:], types)


def _bad_json(place: str, line: int, problem: str) -> InputError:
    return InputError(f"{place} {line}: bad JSON ({problem}); {_ADVICE}")


def _read(texts: pa.Array, types: Types | None) -> pa.Array:
    content = join_lines(texts)
    table = pyarrow.json.read_json(
        pa.BufferReader(content),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
        pyarrow.json.ParseOptions(
            explicit_schema=pa.schema(_fields(types)) if types else None,
            unexpected_field_behavior="ignore" if types else "infer",
        ),
    )
    if len(table) != len(texts):
        raise pa.ArrowInvalid("not one object")
    return table.to_struct_array().combine_chunks()


def _fields(types: Types) -> list[pa.Field]:
    fields = []
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key}
        kind = inner[()] if () in inner else pa.struct(_fields(inner))
        fields.append(pa.field(key, kind))
    return fields


def _leaves(objects: pa.Array, above: Path = ()) -> Iterator[tuple[Path, pa.Array]]:
    for field, values in zip(objects.type, objects.flatten(), strict=True):
        if pa.types.is_struct(field.type):
            yield from _leaves(values, (*above, field.name))
        else:
            yield (*above, field.name), values


def _type_to_read(found: pa.DataType, role: str) -> pa.DataType:
    """Mostly text: floats would round long ids, and Arrow knows few date formats."""
    if found == pa.int64() or (found == pa.float64() and role not in ID_ROLES):
        return found
    return found if pa.types.is_list(found) else pa.string()


def _quoted_type(kind: pa.DataType) -> pa.DataType:
    """The type, once the numbers that follow a key are in quotes."""
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _quoted_type(field.type) for field in kind})
    if pa.types.is_list(kind) and pa.types.is_struct(kind.value_type):
        return pa.list_(_quoted_type(kind.value_type))
    return kind if pa.types.is_list(kind) else pa.string()


def _depths(content: bytes) -> np.ndarray:
    """How many brackets are open after each byte; -1 within a string."""
    unescaped = content.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")
    chars = np.frombuffer(unescaped, np.uint8)
    is_quoted = np.logical_xor.accumulate(chars == ord('"'))
    steps = np.zeros(256, np.int8)
    steps[list(b"[{")], steps[list(b"]}")] = 1, -1
    depths = np.where(is_quoted, 0, steps[chars]).cumsum(dtype=np.int32)
    depths[is_quoted] = -1
    return depths

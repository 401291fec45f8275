"""Reading numbers, as they are stored or written."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.readers.cells import MISSING, NUMBER
from torch_geometric_cagcn.data.readers.table import (
    Rows,
    Table,
    is_empty,
    is_text,
    matches,
)
from torch_geometric_cagcn.errors import InputError

THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"


def to_numbers(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Floats, with NaN for empty cells, and which cells are no numbers."""
    with suppress(pa.ArrowException):
        _floats(values[:100])  # Fails fast; Arrow is slow on many bad cells.
        return _floats(values), np.zeros(len(values), bool)
    if not is_text(values):
        return np.full(len(values), np.nan), ~is_empty(values)
    values = without_placeholders(values)
    is_number = matches(values, f"^(?i:{NUMBER.pattern}|nan|-?inf)$")
    numbers = pc.if_else(is_number, pc.replace_substring(values, ",", "."), None)
    return _floats(numbers), ~is_number & ~is_empty(values)


def read_numbers(table: Table, rows: Rows, role: str) -> np.ndarray:
    """A column that must hold numbers. A comma is a decimal point."""
    values = rows.columns[role]
    numbers, is_bad = to_numbers(values)
    if is_bad.any():
        row = int(is_bad.argmax())
        raise InputError(
            f"{table.name}, {table.unit} {rows.lines[row]}: the {role} "
            f"{cell_at(values, row)!r} is not a number"
        )
    written = values.filter(pc.match_substring(values, ",")) if is_text(values) else []
    if len(written) and matches(written, THOUSANDS).all():
        table.warnings[role] = (
            f"{table.name}: the {role} '{written[0]}' was read as "
            f"{str(written[0]).replace(',', '.')}; if commas mark thousands, remove "
            "them"
        )
    return numbers


def cell_at(values: pa.Array, row: int) -> object:
    try:
        return values[row].as_py()
    except (OverflowError, ValueError):  # Such as a date past the year 9999.
        return str(values.type)


def without_placeholders(values: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(values, pa.array(MISSING, values.type)), None, values)


def _floats(values: pa.Array) -> np.ndarray:
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

"""Sources that have typed columns: data frames, sparse matrices and Parquet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from torch_geometric_cagcn.data.read.files import Stream, reporting_damage
from torch_geometric_cagcn.data.read.table import (
    NO_VALUE,
    SAMPLE_ROWS,
    Batch,
    Positions,
    Table,
    as_sample,
)
from torch_geometric_cagcn.errors import InputError

BATCH_ROWS = 1 << 20


def frame_table(source: Any) -> Table:
    if isinstance(source, pd.DataFrame):
        return _pandas_table(source)
    if hasattr(source, "tocoo"):
        return _matrix_table(source)
    if not hasattr(source, "__arrow_c_stream__") or isinstance(source, pd.Series):
        raise InputError(
            "Expected a path, a list of paths, a data frame or a SciPy sparse matrix "
            f"(got {type(source).__name__!r}); put pairs in a 'pandas.DataFrame'"
        )
    return arrow_table(pa.table(source))


def arrow_table(table: pa.Table) -> Table:
    def batches(wanted: Positions) -> Iterator[Batch]:
        for start in range(0, len(table), BATCH_ROWS):
            part = table.slice(start, BATCH_ROWS)
            yield _to_batch({role: part[p] for role, p in wanted.items()}, start)

    sample = [as_sample(as_array(column[:SAMPLE_ROWS])) for column in table.columns]
    return Table("The table", "Arrow table", table.column_names, batches, sample, "row")


def parquet_table(stream: Stream) -> Table:
    from pyarrow.parquet import ParquetFile

    if getattr(stream.file, "raw", 0) is not stream.disk or not stream.disk.seekable():
        raise InputError(f"{stream.name}: unpack or save a Parquet file to read it")
    pa.array(pd.PeriodIndex([], freq="D").array)  # So that Arrow knows of periods.
    with reporting_damage(stream.name):
        file = ParquetFile(stream.file, pre_buffer=False)
        header = file.schema_arrow.names
        top = next(file.iter_batches(SAMPLE_ROWS, use_threads=False), None)
        sample = [as_sample(as_array(column)) for column in top.columns] if top else []

    def batches(wanted: Positions) -> Iterator[Batch]:
        names = {role: header[p] for role, p in wanted.items()}
        read = list(dict.fromkeys(names.values()))
        for role, name in names.items():
            if header.index(name) != wanted[role]:
                raise InputError(
                    f"{stream.name} has several columns called {name!r}; rename them"
                )
        done = 0
        with reporting_damage(stream.name):
            for part in file.iter_batches(BATCH_ROWS, columns=read, use_threads=False):
                part.validate(full=True)  # Arrow does not check while reading.
                find = part.schema.names.index
                yield _to_batch(
                    {role: part[find(n)] for role, n in names.items()}, done
                )
                done += len(part)
                stream.check_expansion(done)  # A row counts as one byte.

    return Table(stream.name, "Parquet", header, batches, sample, "row")


def as_array(column: Any) -> pa.Array:
    """One array, without the chunks and encodings that Arrow's functions refuse."""
    if isinstance(column, pa.ChunkedArray):
        return pa.concat_arrays([*map(as_array, column.chunks)] or [pa.array([])])
    if pa.types.is_dictionary(column.type):
        return as_array(column.dictionary).take(column.indices)
    if getattr(column.type, "extension_name", "") == "pandas.period":
        periods = column.type.to_pandas_dtype().__from_arrow__(column)
        return pa.array(periods.to_timestamp())
    is_view = pa.types.is_string_view(column.type)
    return column.cast(pa.large_string()) if is_view else column


def _pandas_table(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def convert(column: pd.Series) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Mixed types, or huge integers.
            return pa.array(column.astype("string"), from_pandas=True)

    def batches(wanted: Positions) -> Iterator[Batch]:
        yield _to_batch({role: convert(frame.iloc[:, p]) for role, p in wanted.items()})

    has_names = list(frame.columns) != list(range(frame.shape[1]))  # Pandas' default.
    header = [str(label) for label in frame.columns] if has_names else None
    top = frame.head(SAMPLE_ROWS)
    sample = [as_sample(as_array(convert(column))) for _, column in top.items()]
    return Table("The data frame", "data frame", header, batches, sample, "row")


def _matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2:
        raise InputError(f"Expected a users-by-items matrix (got {matrix.shape})")
    entries = matrix.tocoo()
    columns = entries.row, entries.col, entries.data

    def batches(wanted: Positions) -> Iterator[Batch]:
        batch = _to_batch({role: pa.array(columns[p]) for role, p in wanted.items()})
        batch.skip((entries.data == 0) | np.isnan(entries.data), NO_VALUE)
        yield batch

    sample = [as_sample(pa.array(column[:SAMPLE_ROWS])) for column in columns]
    header = ["user", "item", "weight"]
    return Table("The matrix", "sparse matrix", header, batches, sample, "entry")


def _to_batch(columns: dict[str, Any], rows_before: int = 0) -> Batch:
    size = len(next(iter(columns.values())))
    lines = np.arange(rows_before + 1, rows_before + size + 1)
    return Batch({role: as_array(column) for role, column in columns.items()}, lines)

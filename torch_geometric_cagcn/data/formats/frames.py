"""Sources that have typed columns: data frames, sparse matrices and Parquet."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from torch_geometric_cagcn.data.formats.streams import Stream, reporting_damage
from torch_geometric_cagcn.data.formats.table import Batch, Table
from torch_geometric_cagcn.errors import InputError

BATCH_ROWS = 1 << 20
PARQUET_DAMAGE = pa.ArrowException, UnicodeError, KeyError


def frame_table(source: Any) -> Table:
    if isinstance(source, pd.DataFrame):
        return _pandas_table(source)
    if hasattr(source, "tocoo"):
        return _matrix_table(source)
    if hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.Series):
        return _arrow_table("The table", "Arrow table", pa.table(source))
    raise InputError(
        "Expected a path, a list of paths, a data frame or a SciPy sparse matrix "
        f"(got {type(source).__name__!r}); put pairs in a 'pandas.DataFrame'"
    )


def parquet_table(stream: Stream) -> Table:
    if stream.file.raw is not stream.disk or not stream.disk.seekable():
        raise InputError(f"{stream.name}: unpack or save a Parquet file to read it")

    with reporting_damage(stream.name, *PARQUET_DAMAGE):
        file = pyarrow.parquet.ParquetFile(stream.file, pre_buffer=False)
        header = file.schema_arrow.names

    def batches(positions: list[int]) -> Iterator[Batch]:
        names, done = [header[position] for position in positions], 0
        for name in names:
            if header.count(name) > 1:
                raise InputError(
                    f"{stream.name} has several columns called {name!r}; rename them"
                )
        with reporting_damage(stream.name, *PARQUET_DAMAGE):
            for part in file.iter_batches(BATCH_ROWS, columns=names, use_threads=False):
                part.validate(full=True)  # The reader trusts text and offsets.
                yield _to_batch([part[name] for name in names], done)
                done += len(part)
                stream.check_expansion(done)  # A row takes a byte at the least.

    return Table(stream.name, "Parquet", header, batches, unit="row")


def _pandas_table(frame: pd.DataFrame) -> Table:
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)

    def batches(positions: list[int]) -> Iterator[Batch]:
        yield _to_batch([_from_pandas(frame.iloc[:, p]) for p in positions], 0)

    table = Table("The data frame", "data frame", None, batches, unit="row")
    if list(frame.columns) == list(range(frame.shape[1])):  # Pandas' default labels.
        head = frame.head(1_000).astype("string").fillna("")
        table.sample = [head[label].tolist() for label in head]
    else:
        table.header = [str(label) for label in frame.columns]
    return table


def _from_pandas(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Mixed types, or huge integers.
        return pa.array(column.astype("string"), from_pandas=True)


def _matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2:
        raise InputError(f"Expected a users-by-items matrix (got {matrix.shape})")
    entries = matrix.tocoo()
    is_set = entries.data != 0
    columns = {"user": entries.row, "item": entries.col, "rating": entries.data}
    table = pa.table({name: values[is_set] for name, values in columns.items()})
    return _arrow_table("The matrix", "sparse matrix", table)


def _arrow_table(name: str, description: str, table: pa.Table) -> Table:
    def batches(positions: list[int]) -> Iterator[Batch]:
        for start in range(0, len(table), BATCH_ROWS):
            part = table.slice(start, BATCH_ROWS)
            yield _to_batch([part.column(position) for position in positions], start)

    return Table(name, description, table.column_names, batches, unit="row")


def _to_batch(columns: list[Any], rows_before: int) -> Batch:
    def plain(column: Any) -> pa.Array:
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary.take(column.indices)
        is_view = pa.types.is_string_view(column.type)
        return column.cast(pa.large_string()) if is_view else column

    rows = np.arange(len(columns[0])) + rows_before + 1
    return Batch([plain(column) for column in columns], rows)

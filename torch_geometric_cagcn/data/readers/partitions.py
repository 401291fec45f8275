"""The columns that folders such as ``day=1/`` hold for the files in them."""

from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from torch_geometric_cagcn.data.readers.table import Positions, Rows, Table


def partition_keys(part: str) -> dict[str, str | None]:
    """As text, since Arrow's own guess would turn the id 007 into 7."""
    names = [name.partition("=")[0] for name in part.split("/")[:-1] if "=" in name]
    if not names:
        return {}
    from pyarrow.dataset import HivePartitioning, get_partition_keys

    scheme = HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    return dict.fromkeys(names) | get_partition_keys(scheme.parse(part))


def with_constants(table: Table, constants: dict[str, str | None]) -> Table:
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

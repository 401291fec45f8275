"""A source's ratings, quantities, events and orders, from its cells."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.numbers import to_numbers
from torch_geometric_cagcn.data.read.scan import Scan
from torch_geometric_cagcn.data.summary import count_rows
from torch_geometric_cagcn.errors import InputError

MAX_KINDS = 100  # With more values, "event" means something else, such as a concert.
_LARGEST_VALUE = 1e15


def read_feedback(
    scan: Scan, profile: ReadingProfile
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """The ``columns`` and the ``event_kinds`` of :class:`Interactions`."""
    columns: dict[str, np.ndarray] = {}
    for role in filter(scan.having, ("rating", "quantity")):
        is_filtered = profile.min_rating is not None and not columns
        columns[role] = _read_numbers(scan, role, profile.decimal or ".", is_filtered)
    if scan.having("order"):
        columns["order"] = scan.column("order", pa.Array.to_numpy, np.int64(0))
    if not (parts := scan.having("event")):
        return columns, ()
    batches = [cells.dictionary for part in parts for cells in part.columns["event"]]
    kinds = pa.chunked_array(batches).unique()
    kinds = kinds.filter(pc.not_equal(kinds, ""))

    def codes(cells: pa.Array) -> np.ndarray:
        own = pc.index_in(cells.dictionary, kinds).take(cells.indices)
        return own.fill_null(-1).to_numpy()

    columns["event"] = scan.column("event", codes, np.int32(-1))
    return columns, tuple(kinds.to_pylist())


def with_commonest_events_first(rows: Interactions) -> Interactions:
    """So that the order of the rows changes nothing."""
    columns, kinds = dict(rows.feedback), rows.event_kinds
    if (event := columns.pop("event", None)) is None:
        return rows
    counts = np.bincount(event + 1, minlength=len(kinds) + 1)[1:]
    order = sorted(
        np.flatnonzero(counts).tolist(), key=lambda k: (-counts[k], kinds[k])
    )
    if len(order) > MAX_KINDS:
        rows.summary.notes.append(f"Events of over {MAX_KINDS} kinds all count alike")
        order = []
    if order:
        code = np.full(len(kinds) + 1, -1, np.int16)
        code[order] = range(len(order))
        columns["event"] = code[event]
    return rows.replace(feedback=columns, event_kinds=tuple(kinds[k] for k in order))


def _read_numbers(scan: Scan, role: str, decimal: str, is_filtered: bool) -> np.ndarray:
    def numbers(cells: pa.Array) -> np.ndarray:
        return to_numbers(cells, decimal)[0].clip(-_LARGEST_VALUE, _LARGEST_VALUE)

    values = scan.column(role, numbers, np.float32(np.nan))
    if np.isnan(values).any():
        is_bad = scan.column(
            role, lambda cells: to_numbers(cells, decimal)[1], np.False_
        )
        for part, row, count in scan.marked(is_bad):
            problem = f"{part.blame(role, row)} is not a number"
            if is_filtered:
                raise InputError(problem)
            scan.summary.warnings.append(
                f"{problem}; {count_rows(count)} with such a cell count without it"
            )
    return values

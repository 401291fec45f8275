"""The sparse product. Long rows are summed in pieces first, to balance the load."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import torch
import triton
import triton.language as tl
from torch import Tensor

from torch_geometric_cagcn.kernels.triton import spmm as kernels
from torch_geometric_cagcn.ops.csr import Csr, pointers
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.ops.triton.launching import launch

ENTRIES_PER_PIECE, ENTRIES, WARPS = 256, 16, 1
_MAX_COLUMNS = 128


class _Plan(NamedTuple):
    """A row keeps its first entries, up to ``stops``. The others are its pieces."""

    stops: Tensor
    piece_ptr: Tensor
    piece_starts: Tensor
    piece_stops: Tensor


_plans: WeakKeyDictionary[Csr, _Plan] = WeakKeyDictionary()


def multiply(
    x: Tensor,
    matrix: Matrix,
    scale: float,
    base: Tensor | None,
    base_scale: float,
    rows: Tensor | None,
    out: Tensor | None,
) -> Tensor:
    pattern, width = matrix.pattern, x.size(1)
    num_rows = pattern.num_rows if rows is None else len(rows)
    if out is None or not out.is_contiguous():
        out = x.new_empty(num_rows, width)
    if (plan := _plans.get(pattern)) is None:
        plan = _plans[pattern] = _plan_of(pattern)
    sum_type = torch.promote_types(x.dtype, torch.float32)
    pieces = x.new_empty((len(plan.piece_starts), width), dtype=sum_type)
    columns = min(triton.next_power_of_2(max(width, 1)), _MAX_COLUMNS)
    blocks = triton.cdiv(width, columns)
    entries = pattern.col, matrix.value, x, plan.piece_ptr, pieces
    constants = {"ENTRIES": ENTRIES, "COLUMNS": columns, "num_warps": WARPS}
    constants["SUM"] = tl.float64 if sum_type == torch.float64 else tl.float32
    launch(
        kernels.multiply,
        (len(pieces), blocks),
        *(plan.piece_starts, plan.piece_stops, *entries),
        *(plan.stops, x, pieces, 1.0, 0.0, width),
        HAS_PIECES=False,
        HAS_ROWS=False,
        HAS_BASE=False,
        **constants,
    )
    launch(
        kernels.multiply,
        (num_rows, blocks),
        *(pattern.ptr, plan.stops, *entries),
        *(plan.stops if rows is None else rows, x if base is None else base, out),
        *(float(scale), float(base_scale), width),
        HAS_PIECES=True,
        HAS_ROWS=rows is not None,
        HAS_BASE=base is not None,
        **constants,
    )
    return out


def _plan_of(pattern: Csr) -> _Plan:
    """Its sizes do not depend on the rows' lengths, so it needs no device sync."""
    ptr, length = pattern.ptr, ENTRIES_PER_PIECE
    piece_ptr = pointers((pattern.degree - 1).clamp(min=0) // length)
    piece = torch.arange(len(pattern.col) // length, device=ptr.device)
    row = (
        torch.searchsorted(piece_ptr, piece, right=True).clamp(max=pattern.num_rows) - 1
    )
    starts = ptr[row] + (piece - piece_ptr[row] + 1) * length  # Spare ones are empty.
    stops = torch.minimum(starts + length, ptr[row + 1])
    return _Plan(torch.minimum(ptr[:-1] + length, ptr[1:]), piece_ptr, starts, stops)

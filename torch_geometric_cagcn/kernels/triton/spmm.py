"""The product of a sparse matrix and a dense one, with a layer's sum fused in."""

import triton
import triton.language as tl

from torch_geometric_cagcn.kernels.triton.paths import Pointer


@triton.jit
def multiply(
    starts: Pointer,
    stops: Pointer,
    col: Pointer,
    value: Pointer,
    x: Pointer,
    piece_ptr: Pointer,
    pieces: Pointer,
    rows: Pointer,
    base: Pointer,
    out: Pointer,
    scale: tl.float64,
    base_scale: tl.float64,
    width: tl.int32,
    HAS_PIECES: tl.constexpr,
    HAS_ROWS: tl.constexpr,
    HAS_BASE: tl.constexpr,
    SUM: tl.constexpr,
    ENTRIES: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    """A program writes some columns of one row: the sum over its entries, and over the
    ``pieces`` of a long row, which an earlier launch has summed.
    """
    place = tl.program_id(0).to(tl.int64)
    row = tl.load(rows + place).to(tl.int64) if HAS_ROWS else place
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    is_column, lane = column < width, tl.arange(0, ENTRIES)

    sums = tl.zeros((ENTRIES, COLUMNS), SUM)
    stop = tl.load(stops + row)
    for start in range(tl.load(starts + row), stop, ENTRIES):
        is_entry = start + lane < stop
        source = tl.load(col + start + lane, is_entry, 0).to(tl.int64)
        weight = tl.load(value + start + lane, is_entry, 0).to(SUM)
        cells = x + source[:, None] * width + column[None, :]
        is_cell = is_entry[:, None] & is_column[None, :]
        sums += weight[:, None] * tl.load(cells, is_cell, 0).to(SUM)
    if HAS_PIECES:
        last = tl.load(piece_ptr + row + 1)
        for first in range(tl.load(piece_ptr + row), last, ENTRIES):
            piece = (first + lane).to(tl.int64)
            is_part = (piece < last)[:, None] & is_column[None, :]
            sums += tl.load(
                pieces + piece[:, None] * width + column[None, :], is_part, 0
            )

    total = tl.sum(sums, 0) * tl.full((), scale, SUM)
    if HAS_BASE:
        own = tl.load(base + row * width + column, is_column, 0).to(SUM)
        total += own * tl.full((), base_scale, SUM)
    tl.store(out + place * width + column, total.to(out.dtype.element_ty), is_column)

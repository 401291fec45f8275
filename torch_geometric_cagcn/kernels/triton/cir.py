"""The sums of CIR at ``L=1``."""

import triton
import triton.language as tl

from torch_geometric_cagcn.kernels.triton.paths import (
    Pointer,
    add_paths,
    clear_paths,
    first_steps,
    read_paths,
    second_steps,
)


@triton.jit
def count_pieces(
    starts: Pointer,
    stops: Pointer,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    weight: Pointer,
    rows: Pointer,
    out: Pointer,
    num_rows: tl.int32,
    IS_WEIGHTED: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A program adds the paths through one piece of a hub's entries to its row."""
    piece = tl.program_id(0)
    start, stop = tl.load(starts + piece), tl.load(stops + piece)
    row = out + tl.load(rows + piece) * num_rows
    add_paths(
        row, start, stop, col, back_ptr, back_col, weight, IS_WEIGHTED, ROWS, LANES
    )


@triton.jit
def two_step_sums(
    sources: Pointer,
    owners: Pointer,
    starts: Pointer,
    stops: Pointer,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    degree: Pointer,
    inner: Pointer,
    degree_class: Pointer,
    table: Pointer,
    all_counts: Pointer,
    all_weights: Pointer,
    out: Pointer,
    num_pieces: tl.int32,
    num_hubs: tl.int32,
    num_rows: tl.int32,
    num_classes: tl.int32,
    IS_JACCARD: tl.constexpr,
    IS_WEIGHTED: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A program takes one piece of a source's entries at a time, and writes them.

    The paths of hubs have been counted, in the rows after the programs' own. Other
    sources are one piece. Unless ``IS_JACCARD``, ``table`` has a path's factor by its
    ends' degree classes.
    """
    program, num_programs = tl.program_id(0), tl.num_programs(0)
    for piece in range(program, num_pieces, num_programs):
        owner = tl.load(owners + piece)
        source = tl.load(sources + owner)
        start, stop = tl.load(starts + piece), tl.load(stops + piece)
        row = tl.where(owner < num_hubs, num_programs + owner, program) * num_rows
        counts, weights = all_counts + row, all_weights + row
        last = tl.where(owner < num_hubs, start, stop)  # Of those to count and clear.
        add_paths(counts, start, last, col, back_ptr, back_col, col, False, ROWS, LANES)
        if IS_WEIGHTED:
            add_paths(
                weights, start, last, col, back_ptr, back_col, inner, True, 1, LANES
            )

        size = tl.load(degree + source)
        for first in range(start, stop, ROWS):
            entry = first + tl.arange(0, ROWS)
            _, low, length = first_steps(col, back_ptr, entry, stop)
            sums = tl.zeros((ROWS, LANES), out.dtype.element_ty)
            for offset in range(0, tl.max(length), LANES):
                place = offset + tl.arange(0, LANES)
                end, is_path = second_steps(back_col, low, length, place)
                common = read_paths(counts, end, is_path)
                if IS_WEIGHTED:
                    paths = read_paths(weights, end, is_path)
                else:
                    paths = common.to(sums.dtype)
                if IS_JACCARD:
                    union = size + tl.load(degree + end, is_path, 1) - common
                    sums += paths / union.to(sums.dtype)
                else:
                    own = table + tl.load(degree_class + source) * num_classes
                    sums += paths * tl.load(own + tl.load(degree_class + end))
            tl.store(out + entry, tl.sum(sums, 1), entry < stop)

        clear_paths(counts, start, last, col, back_ptr, back_col, ROWS, LANES)
        if IS_WEIGHTED:
            clear_paths(weights, start, last, col, back_ptr, back_col, ROWS, LANES)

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
def two_step_sums(
    sources: Pointer,
    ptr: Pointer,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    degree: Pointer,
    inner_weight: Pointer,
    degree_class: Pointer,
    table: Pointer,
    all_counts: Pointer,
    all_weights: Pointer,
    out: Pointer,
    num_sources: tl.int32,
    num_rows: tl.int32,
    num_classes: tl.int32,
    IS_JACCARD: tl.constexpr,
    IS_WEIGHTED: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """A program takes one source at a time, and writes all of that source's entries.

    Unless ``IS_JACCARD``, ``table`` has a path's factor by its ends' degree classes.
    """
    program = tl.program_id(0)
    counts = all_counts + program.to(tl.int64) * num_rows
    weights = all_weights + program.to(tl.int64) * num_rows
    for turn in range(program, num_sources, tl.num_programs(0)):
        source = tl.load(sources + turn)
        start, stop = tl.load(ptr + source), tl.load(ptr + source + 1)
        add_paths(counts, start, stop, col, back_ptr, back_col, col, False, ROWS, LANES)
        if IS_WEIGHTED:
            add_paths(
                weights,
                start,
                stop,
                col,
                back_ptr,
                back_col,
                inner_weight,
                True,
                1,
                LANES,
            )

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
                    union = stop - start + tl.load(degree + end, is_path, 1) - common
                    sums += paths / union.to(sums.dtype)
                else:
                    own = table + tl.load(degree_class + source) * num_classes
                    sums += paths * tl.load(own + tl.load(degree_class + end))
            tl.store(out + entry, tl.sum(sums, 1), entry < stop)

        clear_paths(counts, start, stop, col, back_ptr, back_col, ROWS, LANES)
        if IS_WEIGHTED:
            clear_paths(weights, start, stop, col, back_ptr, back_col, ROWS, LANES)

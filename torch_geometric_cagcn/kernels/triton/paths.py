"""Counting the two-step paths from a source, in a program's own scratch row.

A tile takes some of the source's neighbours, and some of each one's neighbours.
"""

from typing import TypeAlias

import triton
import triton.language as tl

Pointer: TypeAlias = tl.tensor


@triton.jit
def first_steps(
    col: Pointer, back_ptr: Pointer, entry: tl.tensor, stop: tl.tensor
) -> tuple:
    """The nodes of some entries, with the start and the length of their lists."""
    middle = tl.load(col + entry, entry < stop, 0)
    low = tl.load(back_ptr + middle, entry < stop, 0)
    return middle, low, tl.load(back_ptr + middle + 1, entry < stop, 0) - low


@triton.jit
def second_steps(
    back_col: Pointer, low: tl.tensor, length: tl.tensor, place: tl.tensor
) -> tuple:
    """A tile of the paths' ends, and which of its cells hold one."""
    is_path = place[None, :] < length[:, None]
    return tl.load(back_col + low[:, None] + place[None, :], is_path, 0), is_path


@triton.jit
def add_paths(
    scratch: Pointer,
    start: tl.tensor,
    stop: tl.tensor,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    weight: Pointer,
    IS_WEIGHTED: tl.constexpr,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    """Adds 1 at each path's end, or the ``weight`` of its middle node.

    Integer sums do not depend on the order of the atomic adds. With weights, ``ROWS``
    must be 1 to fix that order: lists are added one by one, and have distinct ends.
    """
    for first in range(start, stop, ROWS):
        middle, low, length = first_steps(
            col, back_ptr, first + tl.arange(0, ROWS), stop
        )
        amount = tl.full((ROWS, LANES), 1, scratch.dtype.element_ty)
        if IS_WEIGHTED:
            amount *= tl.load(weight + middle)[:, None]
        for offset in range(0, tl.max(length), LANES):
            end, is_path = second_steps(
                back_col, low, length, offset + tl.arange(0, LANES)
            )
            tl.atomic_add(scratch + end, amount, is_path, sem="relaxed")
        if IS_WEIGHTED:
            tl.debug_barrier()
    tl.debug_barrier()


@triton.jit
def read_paths(scratch: Pointer, end: tl.tensor, is_path: tl.tensor) -> tl.tensor:
    """Bypasses the L1 cache, which atomic additions do not update."""
    return tl.load(scratch + end, is_path, 0, cache_modifier=".cg")


@triton.jit
def clear_paths(
    scratch: Pointer,
    start: tl.tensor,
    stop: tl.tensor,
    col: Pointer,
    back_ptr: Pointer,
    back_col: Pointer,
    ROWS: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    tl.debug_barrier()
    for first in range(start, stop, ROWS):
        _, low, length = first_steps(col, back_ptr, first + tl.arange(0, ROWS), stop)
        for offset in range(0, tl.max(length), LANES):
            end, is_path = second_steps(
                back_col, low, length, offset + tl.arange(0, LANES)
            )
            tl.store(scratch + end, 0, is_path)
    tl.debug_barrier()

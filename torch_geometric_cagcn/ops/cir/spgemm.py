"""A product of two sparse matrices in plain torch, by expanding, sorting and counting.

It costs the number of two-step paths, and holds one block of them at a time.
"""

from itertools import pairwise

from torch import Tensor

from torch_geometric_cagcn.ops.backend import block_size, chunks_by_work
from torch_geometric_cagcn.ops.csr import Csr, pointers

BLOCK_SIZE = 2**21


def cumulative_paths(first: Csr, second: Csr) -> Tensor:
    """The running sum, from 0, of the number of paths from each row of ``first``."""
    return pointers(second.degree[first.col])[first.ptr]


def blocks(cumulative: Tensor) -> list[slice]:
    """Runs of about one block of paths, given their running sum from 0."""
    size = block_size(cumulative.device, BLOCK_SIZE, 128)
    bounds = sorted(set(chunks_by_work(cumulative, size).ravel().tolist()))
    return [slice(*span) for span in pairwise(bounds)]


def expand(first: Csr, second: Csr, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Each path's entry of ``first``, and its key ``label * second.num_cols + end``.

    There are ``labels`` for the rows of ``first``.
    """
    paths = second.select(first.col.long())[0]
    entry = paths.row
    starts = labels[first.row] * second.num_cols
    return entry, starts.index_select(0, entry).add_(paths.col)

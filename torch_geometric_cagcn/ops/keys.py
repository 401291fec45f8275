"""Looking pairs up by their key, ``row * num_cols + col``."""

import torch
from torch import Tensor

from torch_geometric_cagcn.ops.csr import Csr


def find_keys(sorted_keys: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of ``keys`` lies in ``sorted_keys``, and whether it is there."""
    if len(sorted_keys) == 0:
        return torch.zeros_like(keys), torch.zeros_like(keys, dtype=torch.bool)
    position = torch.searchsorted(sorted_keys, keys).clamp_(max=len(sorted_keys) - 1)
    return position, sorted_keys.take(position) == keys


def entry_keys(matrix: Csr) -> Tensor:
    """The sorted keys of a matrix's entries."""
    return matrix.row * matrix.num_cols + matrix.col


def find_entries(matrix: Csr, columns: Tensor) -> tuple[Tensor, Tensor]:
    """:func:`find_keys` for some columns of each row of a matrix; -1 is padding."""
    starts = torch.arange(matrix.num_rows, device=columns.device) * matrix.num_cols
    position, is_there = find_keys(entry_keys(matrix), starts[:, None] + columns)
    return position, is_there & (columns >= 0)

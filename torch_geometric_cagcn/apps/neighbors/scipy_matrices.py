"""To SciPy's sparse matrices and back. Kept apart, since SciPy is slow to import."""

import torch
from scipy import sparse

from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix


def as_matrix(rows: sparse.csr_array) -> Matrix:
    """In single precision. Sorts the entries of ``rows`` in place."""
    rows.sort_indices()
    ptr, col = torch.from_numpy(rows.indptr), torch.from_numpy(rows.indices)
    pattern = Csr(ptr.long(), col.int(), rows.shape[1])
    return Matrix(pattern, torch.from_numpy(rows.data).float())


def as_scipy(matrix: Matrix) -> sparse.csr_array:
    ptr, col, value = (each.numpy() for each in matrix.arrays)
    return sparse.csr_array((value, col, ptr), (len(ptr) - 1, matrix.pattern.num_cols))

"""Scores from the paths item - user - item."""

from torch import Tensor

from torch_geometric_cagcn.kernels import paths as kernels
from torch_geometric_cagcn.ops.backend import chunks, is_compiled, launch
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.spmm import Matrix


def two_hops(start: Csr, first: Matrix, second: Matrix, out: Tensor) -> Tensor:
    """Fills ``out`` with the dense product ``start @ first @ second``."""
    if not is_compiled(out):
        x = out.new_zeros(start.num_cols, start.num_rows)
        x[start.col, start.row] = 1
        return out.copy_(second.T.matmul(first.T.matmul(x)).T)
    arrays = [(m.pattern.ptr, m.pattern.col, m.value) for m in (first, second)]
    spans = chunks(start.num_rows, 2)
    launch(kernels.two_hops, spans, start.ptr, start.col, *arrays[0], *arrays[1], out)
    return out

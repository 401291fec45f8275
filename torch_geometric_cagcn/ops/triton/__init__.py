"""The Triton forms of operations. Importing this imports Triton."""

from torch_geometric_cagcn.ops.triton.cir import summarise_terms, two_step_sums
from torch_geometric_cagcn.ops.triton.spmm import multiply

__all__ = ["multiply", "summarise_terms", "two_step_sums"]

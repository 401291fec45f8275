"""Tensors in, tensors out. Each operation picks a CPU kernel or the portable path."""

from torch_geometric_cagcn.ops.backend import use_backend
from torch_geometric_cagcn.ops.novelty import favour_novel
from torch_geometric_cagcn.ops.sampling import NegativeSampler

__all__ = ["NegativeSampler", "favour_novel", "use_backend"]

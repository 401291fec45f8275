"""The Common Interacted Ratio of a graph's edges."""

from torch_geometric_cagcn.ops.cir.ratio import check_cir_options, cir

__all__ = ["check_cir_options", "cir"]

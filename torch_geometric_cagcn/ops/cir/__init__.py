"""The Common Interacted Ratio of a graph's edges."""

from torch_geometric_cagcn.ops.cir.ratio import (
    METRICS,
    check_cir_options,
    cir,
    cir_of_outsider,
)

__all__ = ["METRICS", "check_cir_options", "cir", "cir_of_outsider"]

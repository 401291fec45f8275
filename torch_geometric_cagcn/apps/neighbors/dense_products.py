"""Inner products at a few columns of each row."""

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors import kernels
from torch_geometric_cagcn.ops.backend import chunks, launch, without_autocast
from torch_geometric_cagcn.ops.dispatch import Operation
from torch_geometric_cagcn.ops.topk import row_blocks


@Operation
def products_at(x: Tensor, y: Tensor, columns: Tensor) -> Tensor:
    """``(x @ y.T).gather(1, columns)``, without the other products."""
    blocks = row_blocks(len(x), columns.size(1) * x.size(1), x.device)
    with without_autocast(x.device):
        return torch.cat([(y[columns[r]] @ x[r, :, None])[..., 0] for r in blocks])


@products_at.compiled
def _products_at_cpu(x: Tensor, y: Tensor, columns: Tensor) -> Tensor:
    out = x.new_empty(columns.shape)
    launch(kernels.products_at, chunks(len(x), 32), x, y, columns, out)
    return out

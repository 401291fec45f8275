"""The one definition of the fused propagation weights."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.ops.backend import as_precise
from torch_geometric_cagcn.ops.indexing import sum_by, take

FUSIONS = ("sum", "replace")

Fusion = str | Callable[[Tensor, Tensor], Tensor]
Gamma = float | Tensor


def check_fusion_options(gamma: Gamma, fusion: Fusion) -> None:
    if isinstance(gamma, bool):  # As in `LGConv(False)`.
        raise InputError(
            f"{argument('gamma')} must be a number (got {gamma}); to take the weights "
            f"as final, pass 'normalize=False' by name"
        )
    if not callable(fusion):
        check_choice("fusion", fusion, FUSIONS)
    if not isinstance(gamma, Tensor):
        check_number("gamma", gamma)
    elif gamma.dim() > 1 or not gamma.isfinite().all():
        raise InputError(
            f"{argument('gamma')} must be a finite number, or a vector with one for "
            f"each target node (got a tensor of shape {list(gamma.shape)})"
        )


def check_gamma_size(gamma: Gamma, num_targets: int) -> None:
    if isinstance(gamma, Tensor) and gamma.numel() != 1 and len(gamma) != num_targets:
        raise InputError(
            f"{argument('gamma')} has {len(gamma)} values, but there are "
            f"{num_targets} target nodes"
        )


def ignores_cir(gamma: Gamma, fusion: Fusion) -> bool:
    """Whether the weights are LightGCN's, whatever CIR is."""
    return not isinstance(gamma, Tensor) and gamma == 0 and fusion == "sum"


def widened(phi: Tensor, dtype: torch.dtype) -> Tensor:
    """``phi`` promoted to at least ``dtype``. It is never narrowed before it is fused,
    since raw CIR can lie outside the range of half precision.
    """
    if not phi.is_floating_point():
        phi = phi.to(torch.get_default_dtype())
    return phi.to(torch.promote_types(phi.dtype, dtype))


def fuse(
    edge_index: Tensor | tuple[Tensor, Tensor],
    phi: Tensor,
    share: Tensor | None,
    size: tuple[int, int],
    gamma: Gamma,
    fusion: Fusion,
    source_degree: Tensor | None = None,
    target_degree: Tensor | None = None,
) -> Tensor:
    """Each edge's weight ``g(gamma * r, s)``, differentiable in all its inputs.

    ``share`` is 1 over the number of copies of each edge; ``None`` means no repeats.
    Degrees that are not given are counted among these edges.
    """
    source, target = edge_index[0], edge_index[1]
    raw = as_precise(phi)  # A hub's sums lose digits in single precision.
    once = raw.new_ones(1).expand_as(raw) if share is None else share.to(raw.dtype)

    def total(values: Tensor, index: Tensor, count: int) -> Tensor:
        return take(sum_by(index, values, count), index)

    check_gamma_size(gamma, size[1])
    if isinstance(gamma, Tensor) and gamma.numel() != 1:
        gamma = gamma[target]
    elif not isinstance(gamma, Tensor):
        gamma = float(gamma)

    phi_total = total(raw * once, target, size[1])
    ratio = gamma * (raw / torch.where(phi_total > 0, phi_total, 1))
    del phi_total
    if source_degree is None:
        source_degree = sum_by(source, once, size[0])
    if target_degree is None:
        target_degree = sum_by(target, once, size[1])
    symmetric = (
        source_degree.to(raw.dtype)[source] * target_degree.to(raw.dtype)[target]
    )
    symmetric = symmetric.rsqrt()
    if callable(fusion):
        dtype = _input_type(fusion, phi)
        weight = fusion(ratio.to(dtype), symmetric.to(dtype))
        if weight.shape != phi.shape:
            raise InputError(
                f"{argument('fusion')} must return one weight for each edge, "
                f"{list(phi.shape)} (got {list(weight.shape)})"
            )
    elif fusion == "sum":
        weight = ratio + symmetric
    else:
        weight = ratio * total(symmetric * once, target, size[1])
    return (weight if share is None else weight * once).to(phi.dtype)


def _input_type(fusion: Fusion, phi: Tensor) -> torch.dtype:
    """The dtype to give ``fusion``: that of its layers, if it has any."""
    if isinstance(fusion, torch.nn.Module):
        for parameter in fusion.parameters():
            if parameter.dim() > 1:
                return parameter.dtype
    return phi.dtype

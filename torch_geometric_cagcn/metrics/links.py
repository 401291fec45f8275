"""Scoring true links against false ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.chance import checked_cutoffs
from torch_geometric_cagcn.ops.backend import on_host


@on_host()
def link_metrics(
    pos: Tensor, neg: Tensor, k: int | Iterable[int] = (20, 50, 100)
) -> dict[str, float]:
    r"""``"auc"``, ``"ap"``, ``"mrr"`` and ``"hits@k"`` of a link predictor, as shares.

    Ties never favour a model. In AUC and MRR, a positive ranks in the middle of the
    negatives that it ties with, and average precision counts all of them against it. As
    in OGB, a hit is strictly above the ``k``-th best of shared negatives, and among a
    positive's own it has a middle rank of at most ``k``. With fewer than ``k``
    negatives, every model would score 1, so ``"hits@k"`` is NaN.

    Args:
        pos (torch.Tensor): The scores of true links.
        neg (torch.Tensor): Those of false ones: ``[m]``, shared by all true links, or
            ``[len(pos), m]``, with a row for each. AUC then compares a link with its
            own row, and average precision pools all rows.
        k (int or list[int], optional): The cut-offs. (default: ``(20, 50, 100)``)
    """
    cutoffs, pos, neg = checked_cutoffs(k), _checked("pos", pos), _checked("neg", neg)
    if pos.dim() != 1 or neg.shape[:-1] not in ((), pos.shape):
        raise InputError(
            "'pos' must be a vector, and 'neg' a vector or a matrix with a row for "
            f"each of 'pos' (got shapes {list(pos.shape)} and {list(neg.shape)})"
        )
    above, at_least = _counts_above(pos, neg)
    ahead, num_neg = (above + at_least) / 2, neg.size(-1)
    true_so_far = _counts_above(pos, pos)[1]
    false_so_far = _counts_above(pos, neg.flatten())[1]
    found = {
        "auc": 1 - ahead / num_neg,
        "ap": true_so_far / (true_so_far + false_so_far),
        "mrr": 1 / (1 + ahead),
    }
    for cutoff in cutoffs:
        is_hit = (1 + (ahead if neg.dim() == 2 else at_least) <= cutoff).double()
        found[f"hits@{cutoff}"] = is_hit if cutoff <= num_neg else is_hit * torch.nan
    return {name: float(values.mean()) for name, values in found.items()}


def _counts_above(scores: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor]:
    """How many negatives are higher than each score, and how many at least as high."""
    ascending = negatives.sort().values.contiguous()
    values = scores[:, None] if negatives.dim() == 2 else scores
    not_above = torch.searchsorted(ascending, values, right=True).flatten().double()
    below = torch.searchsorted(ascending, values).flatten().double()
    return negatives.size(-1) - not_above, negatives.size(-1) - below


def _checked(name: str, values: Any) -> Tensor:
    if isinstance(values, Tensor):
        scores = values.detach().cpu().double().contiguous()
    else:
        scores = torch.from_numpy(np.array(values, dtype=np.float64, order="C"))
    if scores.dim() == 0 or scores.numel() == 0:
        raise InputError(f"'{name}' must hold at least one score")
    if scores.isnan().any():
        raise InputError(f"'{name}' holds NaN, which has no rank; check the model")
    return scores

"""The one definition of each top-K metric."""

import torch
from torch import Tensor

METRICS = ("recall", "precision", "f1", "ndcg", "ndcg_full", "hit_rate")

DEPTH_FACTOR = 10  # Lists this many times k mostly settle the filtered recall.


def discount(place: Tensor) -> Tensor:
    """The gain of a hit at ``place``, counted from 0."""
    return 1 / (place.double() + 2).log2()


def ideal_dcg(places: Tensor) -> Tensor:
    """The DCG of a list whose first ``places`` entries are all hits."""
    longest = int(places.max()) if places.numel() else 0
    totals = discount(torch.arange(longest)).cumsum(0)
    return torch.nn.functional.pad(totals, (1, 0))[places.long()]


def metric_values(hits: Tensor, dcg: Tensor, d: Tensor, k: int) -> dict[str, Tensor]:
    """Every metric of users with ``d`` test items, from their hits in the top ``k``."""
    return {
        "recall": hits / d,
        "precision": hits / k,
        "f1": 2 * hits / (k + d),
        "ndcg": dcg / ideal_dcg(d.clamp(max=k)),
        "ndcg_full": dcg / ideal_dcg(torch.tensor(k)),
        "hit_rate": (hits > 0).to(hits.dtype),
    }

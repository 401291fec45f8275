"""The definition of each top-K metric, and what a random and a perfect ranking score.

Throughout, a user has ``d`` test items among ``n`` candidates, and the list holds ``k``
items. With ``k > n`` it holds all ``n`` candidates, and its other places are empty.
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError, check_choice, check_integer
from torch_geometric_cagcn.ops.backend import on_host

METRICS = ("recall", "precision", "f1", "ndcg", "ndcg_full", "hit_rate", "map", "mrr")

_SUMMED_PLACES = 1 << 16


def discount(place: Tensor) -> Tensor:
    """The gain of a hit at ``place``, counted from 0."""
    return 1 / (place.double() + 2).log2()


def ideal_dcg(places: Tensor) -> Tensor:
    """The DCG of a list whose first ``places`` entries are all hits."""
    return _sum_over_first(places, discount)


class HitSums(NamedTuple):
    """For each user, sums over the hits in the top ``k``."""

    hits: Tensor
    dcg: Tensor
    precisions: Tensor  # Of the list as far as each hit.
    reciprocal_rank: Tensor  # Of the first hit alone.


def metric_values(sums: HitSums, d: Tensor, k: int) -> dict[str, Tensor]:
    """Every metric of users with ``d`` test items."""
    hits = sums.hits
    return {
        "recall": hits / d,
        "precision": hits / k,
        "f1": 2 * hits / (k + d),
        "ndcg": sums.dcg / ideal_dcg(d.clamp(max=k)),
        "ndcg_full": sums.dcg / _full_dcg(k),
        "hit_rate": (hits > 0).to(hits.dtype),
        "map": sums.precisions / d.clamp(max=k),
        "mrr": sums.reciprocal_rank,
    }


@on_host()
def chance_level(metric: str, d: Any, n: Any, k: int) -> Tensor:
    """The expected value of a metric under a uniformly random ranking.

    Args:
        metric (str): ``"recall"``, ``"precision"``, ``"f1"``, ``"ndcg"``,
            ``"ndcg_full"``, ``"hit_rate"``, ``"map"``, ``"mrr"`` or
            ``"filtered_recall"``.
        d (int or array): The number of test items, from 1 to ``n``.
        n (int or array): The number of candidates. It broadcasts with ``d``.
        k (int): The cut-off.
    """
    d, n = _checked(metric, d, n, k)
    if metric == "filtered_recall":
        return (k / (n - d + 1)).clamp(max=1)
    if metric in ("hit_rate", "mrr"):
        return _first_hit_levels(d, n, k)[metric]
    # The rest are sums over places. A filled place hits with chance d / n, and given
    # that, each place above it hits with chance (d - 1) / (n - 1).
    filled = n.clamp(max=k)
    rate, other_rate = d / n, (d - 1) / (n - 1).clamp(min=1)
    harmonic = _sum_over_first(filled, lambda place: 1 / (place.double() + 1))
    sums = HitSums(
        hits=d * filled / n,
        dcg=d * ideal_dcg(filled) / n,
        precisions=rate * (harmonic + (filled - harmonic) * other_rate),
        reciprocal_rank=torch.full_like(d, torch.nan),  # Only for "mrr", done above.
    )
    return metric_values(sums, d, k)[metric]


@on_host()
def ceiling(metric: str, d: Any, n: Any, k: int) -> Tensor:
    """A perfect ranking's value. The arguments are those of :func:`chance_level`."""
    d, n = _checked(metric, d, n, k)
    if metric == "filtered_recall":
        return torch.ones_like(d)
    hits = d.clamp(max=k)
    sums = HitSums(
        hits, ideal_dcg(hits), precisions=hits, reciprocal_rank=torch.ones_like(d)
    )
    return metric_values(sums, d, k)[metric]


@on_host()
def chance_slope(metric: str, d: Any, n: Any, k: int) -> Tensor:
    """The derivative in ``d`` of :func:`chance_level`, which has the same arguments.

    ``"ndcg"``, ``"hit_rate"``, ``"map"`` and ``"mrr"`` exist at whole ``d`` only. Their
    slope is the step to ``d + 1``, and 0 at ``d = n``.
    """
    d, n = _checked(metric, d, n, k)
    if metric in ("ndcg", "hit_rate", "map", "mrr"):
        following = torch.minimum(d + 1, n)
        return chance_level(metric, following, n, k) - chance_level(metric, d, n, k)
    level = chance_level(metric, d, n, k)
    relative_slopes = {
        "recall": 0,
        "precision": 1 / d,
        "f1": k / (d * (k + d)),
        "ndcg_full": 1 / d,
        "filtered_recall": (level < 1) / (n - d + 1),
    }
    return level * relative_slopes[metric]


@on_host()
def hit_distribution(d: Any, n: Any, k: int) -> Tensor:
    """The hypergeometric chances of 0 to ``k`` hits, along a new last dimension.

    The arguments are those of :func:`chance_level`.
    """
    d, n = (count.unsqueeze(-1) for count in _checked("recall", d, n, k))
    filled = n.clamp(max=k)
    hits = torch.arange(k + 1, dtype=torch.float64)
    ways = _log_choose(d, hits) + _log_choose(n - d, filled - hits)
    return ways.softmax(dim=-1)


def adjust_for_chance(value: Tensor, chance: Tensor, best: Tensor) -> Tensor:
    """0 at chance and 1 at the ceiling; 0 also where every ranking scores the same."""
    room = best - chance
    return ((value - chance) / room).where(room > 1e-12, 0)


@lru_cache
def _full_dcg(k: int) -> float:
    """:func:`ideal_dcg` of ``k``, at a cost that does not grow with a huge ``k``."""
    total = float(ideal_dcg(torch.tensor(min(k, _SUMMED_PLACES))))
    if k <= _SUMMED_PLACES:
        return total
    from scipy.special import expi

    # The midpoint rule gives the rest to 12 digits; 1 / ln x integrates to Ei(ln x).
    start, stop = expi(np.log([_SUMMED_PLACES + 1.5, k + 1.5]))
    return total + math.log(2) * float(stop - start)


def _log_choose(total: Tensor, chosen: Tensor) -> Tensor:
    rest = total - chosen
    ways = (total + 1).lgamma() - (chosen + 1).lgamma() - (rest + 1).lgamma()
    return ways.where((chosen >= 0) & (rest >= 0), -torch.inf)


def _sum_over_first(places: Tensor, gain: Callable[[Tensor], Tensor]) -> Tensor:
    longest = int(places.max()) if places.numel() else 0
    totals = gain(torch.arange(longest)).cumsum(0)
    return torch.nn.functional.pad(totals, (1, 0))[places.long()]


def _first_hit_levels(d: Tensor, n: Tensor, k: int) -> dict[str, Tensor]:
    """Summed by place: a ratio of binomials loses digits in a large catalogue."""
    no_hit_yet = torch.ones_like(d)
    levels = {"hit_rate": torch.zeros_like(d), "mrr": torch.zeros_like(d)}
    for place in range(min(k, int(n.max())) if n.numel() else 0):
        first_hit_here = no_hit_yet * (d / torch.maximum(n - place, d))
        no_hit_yet -= first_hit_here
        levels["hit_rate"] += first_hit_here
        levels["mrr"] += first_hit_here / (place + 1)
    return levels


def check_cutoff(k: Any) -> None:
    check_integer("k", k)
    if k >= 2**63:
        raise InputError(f"{argument('k')} must be below 2**63 (got {k})")


def checked_cutoffs(k: Any) -> list[int]:
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    for cutoff in given or [k]:  # An empty list fails the check too.
        check_cutoff(cutoff)
    return list(dict.fromkeys(map(int, given)))


def _checked(metric: str, d: Any, n: Any, k: int) -> tuple[Tensor, Tensor]:
    check_choice("metric", metric, (*METRICS, "filtered_recall"))
    check_cutoff(k)
    d, n = torch.broadcast_tensors(_as_float(d), _as_float(n))
    is_valid = (d >= 1) & (d <= n) & (d % 1 == 0) & (n % 1 == 0)
    if not is_valid.all():
        raise InputError(
            "'d' and 'n' must be whole numbers with 1 <= d <= n "
            f"(got d={d[~is_valid][0]:g}, n={n[~is_valid][0]:g})"
        )
    return d, n


def _as_float(counts: Any) -> Tensor:
    if isinstance(counts, Tensor):
        return counts.cpu().double()
    # A copy, since torch warns of the read-only arrays that pandas hands out.
    return torch.from_numpy(np.array(counts, dtype=np.float64))

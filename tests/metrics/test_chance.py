from itertools import combinations
from math import comb, log2

import numpy as np
import pytest
import torch
from scipy.stats import hypergeom

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.metrics import (
    ceiling,
    chance_level,
    chance_slope,
    hit_distribution,
)


def metrics_of(places, k):
    """Every metric of a full ranking whose test items stand at ``places``, from 0."""
    d, hits = len(places), sum(place < k for place in places)
    dcg = sum(1 / log2(place + 2) for place in places if place < k)
    return {
        "recall": hits / d,
        "precision": hits / k,
        "f1": 2 * hits / (k + d),
        "ndcg": dcg / sum(1 / log2(place + 2) for place in range(min(d, k))),
        "ndcg_full": dcg / sum(1 / log2(place + 2) for place in range(k)),
        "hit_rate": float(hits > 0),
        "map": sum((i + 1) / (p + 1) for i, p in enumerate(sorted(places)) if p < k)
        / min(d, k),
        "mrr": (hits > 0) / (min(places) + 1),
        "filtered_recall": sum(p - i < k for i, p in enumerate(sorted(places))) / d,
    }


NAMES = list(metrics_of([0], 1))


@pytest.mark.parametrize("n", range(1, 8))
@pytest.mark.parametrize("k", [1, 2, 3, 7, 9])
def test_closed_forms_equal_enumeration(n, k):
    for d in range(1, n + 1):
        rankings = [metrics_of(places, k) for places in combinations(range(n), d)]
        for name in NAMES:
            values = [ranking[name] for ranking in rankings]
            assert float(chance_level(name, d, n, k)) == pytest.approx(np.mean(values))
            assert float(ceiling(name, d, n, k)) == pytest.approx(max(values))
        hits = [round(ranking["precision"] * k) for ranking in rankings]
        shares = np.bincount(hits, minlength=k + 1) / len(hits)
        assert hit_distribution(d, n, k).numpy() == pytest.approx(shares)


@pytest.mark.parametrize("d", [5, 20, 150])
def test_chance_levels_equal_simulation(d):
    rng, n, k, trials = np.random.default_rng(d), 1000, 20, 3000
    draws = [rng.choice(n, d, replace=False).tolist() for _ in range(trials)]
    rankings = [metrics_of(places, k) for places in draws]
    for name in NAMES:
        values = np.array([ranking[name] for ranking in rankings])
        error = abs(values.mean() - float(chance_level(name, d, n, k)))
        assert error < 4 * values.std() / trials**0.5


def test_large_catalogues_keep_their_digits():
    d, n, k = 3, 10**7, 20
    exact = (comb(n, k) - comb(n - d, k)) / comb(n, k)
    assert float(chance_level("hit_rate", d, n, k)) == pytest.approx(exact, rel=1e-12)
    expected = hypergeom.pmf(range(k + 1), n, d, k)
    assert hit_distribution(d, n, k).numpy() == pytest.approx(expected, rel=1e-6, abs=0)


def test_slopes_at_a_point():
    d, n, k = 7, 100, 20
    expected = {
        "recall": 0,
        "precision": 1 / n,
        "f1": 2 * k**2 / (n * (k + d) ** 2),
        "ndcg_full": 1 / n,
        "hit_rate": (comb(n - d, k) - comb(n - d - 1, k)) / comb(n, k),
        "filtered_recall": k / (n - d + 1) ** 2,
    }
    slopes = {name: float(chance_slope(name, d, n, k)) for name in expected}
    assert slopes == pytest.approx(expected)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("k", [20, 500])
def test_slopes_follow_the_chance_levels(name, k):
    d = torch.arange(1, 200)
    steps = chance_level(name, d + 1, 400, k) - chance_level(name, d, 400, k)
    slopes = chance_slope(name, d, 400, k)
    assert slopes.numpy() == pytest.approx(steps.numpy(), rel=0.05, abs=1e-12)
    assert chance_slope(name, 400, 400, k).isfinite()


def test_arguments_broadcast():
    levels = chance_level("precision", np.array([[1], [2]]), [10, 20], 5)
    assert levels.numpy() == pytest.approx(np.array([[0.1, 0.05], [0.2, 0.1]]))
    assert hit_distribution([1, 2, 3], 10, 5).shape == (3, 6)


@pytest.mark.parametrize(
    "arguments",
    [
        ("auc", 1, 5, 2),
        ("recall", 0, 5, 2),
        ("recall", 6, 5, 2),
        ("recall", 1.5, 5, 2),
        ("recall", 1, float("nan"), 2),
        ("recall", 1, 5, 0),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        chance_level(*arguments)

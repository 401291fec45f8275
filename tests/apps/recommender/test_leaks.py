"""Rows that a model has learned are never scored as a test."""

import numpy as np
import pandas as pd
import pytest

from torch_geometric_cagcn import InputError, Recommender

RNG = np.random.default_rng(0)
NOISE = pd.DataFrame(
    {
        "user": RNG.integers(60, size=1000),
        "item": RNG.integers(300, size=1000),
        "time": 1_700_000_000 + 600 * np.arange(1000),
    }
)
PAST, DAY, NEXT_DAY = NOISE[:800], NOISE[800:900], NOISE[900:]
FORMS = {
    "as it is": lambda rows: rows,
    "without times": lambda rows: rows.drop(columns="time"),
    "in milliseconds": lambda rows: rows.assign(time=rows.time * 1000),
    "by the day": lambda rows: rows.assign(time=rows.time // 86_400 * 86_400),
}


def with_repeats():
    return Recommender("paths", tune=(), repeats=True)


@pytest.mark.parametrize("split", ["auto", "random", "order"])
@pytest.mark.parametrize("form", FORMS)
def test_a_learned_day_is_refused_and_the_next_scores_about_chance(form, split):
    model = with_repeats().fit(PAST, split=split).update(DAY)
    with pytest.raises(InputError, match="has not learned"):
        model.evaluate(FORMS[form](DAY))
    assert model.evaluate(FORMS[form](NEXT_DAY))["recall@20"] < 0.15


@pytest.mark.parametrize("split", ["auto", "random"])
@pytest.mark.parametrize("form", FORMS)
def test_a_training_file_that_contains_its_test_file_is_refused(form, split):
    with pytest.raises(InputError, match="has not learned"):
        with_repeats().fit(NOISE, test=FORMS[form](DAY), split=split)


def test_the_learned_part_of_a_test_is_left_out_and_counted():
    model = with_repeats().fit(PAST).update(DAY)
    with pytest.warns(UserWarning, match="100 of the 200 test rows"):
        assert model.evaluate(NOISE[800:]) == model.evaluate(NEXT_DAY)
    with pytest.warns(UserWarning, match="100 of the 200 test rows"):
        found = with_repeats().fit(NOISE[:900], test=NOISE[800:], split="random")
    expected = with_repeats().fit(NOISE[:900], test=NEXT_DAY, split="random")
    assert found.metrics["recall@20"] == expected.metrics["recall@20"]


def test_true_repeats_are_scored_however_many_they_are():
    again = DAY.assign(time=DAY.time + 10**6)
    assert with_repeats().fit(NOISE).evaluate(again)["recall@20"] > 0.8

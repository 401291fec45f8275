"""Rows that a model has learned are never scored as a test."""

import pandas as pd
import pytest

from tests.clicks import FIXED, shop
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.analysis import audit, compare

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*(rows repeat|test pairs are in the training)"),
    pytest.mark.usefixtures("kept_second_stage"),
]
LOG = shop()
PAST, DAY, LATER = LOG[:2400], LOG[2400:2700], LOG[2700:]
PATHS = {"preset": "paths", "search_seconds": 0}
MODELS = {
    "paths": PATHS,
    "ease": {"preset": "ease", "search_seconds": 0},
    "bounded": FIXED | {"num_neighbors": 5, "rerank": False},
    "two stages": FIXED,
}


def pairs(rows):
    return set(zip(rows["user"], rows["item"], strict=True))


@pytest.mark.parametrize("scores_repeats", [False, True])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_model_that_has_learned_the_test_is_refused(repeats, scores_repeats):
    updated = Recommender(**PATHS, repeats=repeats).fit(PAST).update(DAY)
    refitted = Recommender(**PATHS, repeats=repeats).fit(LOG[:2700], test_size=0.1)
    for model in updated, refitted:
        with pytest.raises(InputError, match="'m' has learned"):
            audit(PAST, DAY, {"m": model}, exclude_seen=not scores_repeats)


@pytest.mark.filterwarnings("ignore:Check the lists")
@pytest.mark.parametrize("kind", MODELS)
def test_a_learned_part_is_left_out_for_every_model(kind):
    model = Recommender(**MODELS[kind]).fit(LOG[:2700])
    recs = {"lists": model.recommend(k=30), "m": model}
    learned, rest = pairs(DAY) - pairs(PAST), pairs(LATER) - pairs(LOG[:2700])
    with pytest.warns(UserWarning, match=f"'m' has learned {len(learned)} of"):
        result = audit(PAST, LOG[2400:], recs, k=3)
    assert result.counts["learned_pairs"] == len(learned)
    assert set(result.per_user.groupby("model")["test_degree"].sum()) == {len(rest)}
    with pytest.raises(InputError, match="'m' has learned"):
        audit(PAST, LOG[2400:], recs, exclude_seen=False)


def test_with_repeats_the_same_row_is_distinguished_from_a_repeat():
    recs = {"m": Recommender(**PATHS, repeats=True).fit(LOG[:2700])}
    clean = audit(LOG[:2700], LATER, recs, exclude_seen=False)
    assert clean.counts["test_interactions"] == len(pairs(LATER))
    with pytest.warns(UserWarning, match="300 of the 600 test rows"):
        found = audit(LOG[:2700], LOG[2400:], recs, exclude_seen=False)
    pd.testing.assert_frame_equal(found.per_user, clean.per_user)


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_training_data_that_contains_the_test_is_refused(columns):
    train, test = LOG[columns], DAY[columns]
    with pytest.raises(InputError, match="has not learned"):
        audit(train, test, {"m": test.assign(rank=1)}, exclude_seen=False)
    with pytest.raises(InputError, match="has not learned"):
        compare(train, {"m": PATHS}, 1, test=test, repeats=True)


def test_a_row_that_a_file_has_twice_is_not_on_both_sides():
    def own_items(train, seed):
        users, items = train.edge_index
        return pd.DataFrame(
            {"user": train.user_ids[users], "item": train.item_ids[items], "rank": 1}
        )

    once = LOG.drop_duplicates(["user", "item"])
    with pytest.warns(UserWarning, match="shorter than the cut-off"):
        result = compare(pd.concat([once, once]), {"m": own_items}, 1, repeats=True)
    assert (result.runs["value"] == 0).all()


def test_learned_repeats_are_refused_and_filtered_pairs_are_not_taken_for_learned():
    again = PAST[-100:].assign(time=PAST.time[-100:] + 10**6)
    model = Recommender(**PATHS, repeats=True).fit(PAST).update(again)
    with pytest.raises(InputError, match="'m' has learned"):
        audit(PAST, again, {"m": model}, exclude_seen=False)
    rated = pd.concat([PAST.assign(rating=5), DAY.assign(rating=1)])
    model = Recommender(**PATHS).fit(rated, min_rating=3)
    assert audit(PAST, LOG[2400:], {"m": model}, k=3).counts["learned_pairs"] == 0

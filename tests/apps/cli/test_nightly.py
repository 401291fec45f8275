"""The tutorial's nightly job, on busy days and quiet ones."""

import json
from pathlib import Path

import pandas as pd
import pytest

from tests.clicks import shop
from torch_geometric_cagcn import InputError, Recommender

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
LOG = shop().assign(quantity=1)
PAST, DAY = LOG[:2800], LOG[2800:]
NOTHING = {"known_users": {"users": 0}, "new_users": {"users": 0}}


@pytest.fixture(scope="module")
def model():
    return Recommender("ease", tune=()).fit(PAST)


def test_scores_stand_beside_baselines_and_counts(model):
    day = pd.concat([DAY, DAY[:1].assign(user="newcomer")])
    found = model.evaluate(day, k=5)
    seen = PAST.groupby("user")["item"].agg(set)
    targets = DAY.groupby("user")["item"].agg(set)
    targets = {u: items - seen[u] for u, items in targets.items() if items - seen[u]}
    counts = PAST.drop_duplicates(["user", "item"])["item"].value_counts()
    popular = sorted(counts.index, key=lambda item: (-counts[item], item))
    recalls = [
        len(items & {*[i for i in popular if i not in seen[user]][:5]}) / len(items)
        for user, items in targets.items()
    ]
    known = found["known_users"]
    assert (known["users"], found["new_users"]["users"]) == (len(targets), 1)
    assert known["popularity"]["recall@5"] == pytest.approx(sum(recalls) / len(recalls))
    assert "recall@5" in known["recent_popularity"]


def test_a_day_without_a_target_has_no_scores(model):
    again = PAST[:3].assign(time=DAY.time.max())
    for day in DAY[:0], DAY.assign(quantity=-1), again:
        assert model.evaluate(day) == NOTHING
    found = model.evaluate(DAY[:2].assign(user="newcomer"))
    assert (found["known_users"], found["new_users"]["users"]) == ({"users": 0}, 1)
    with pytest.raises(InputError, match="in the training data too"):
        model.evaluate(PAST[-50:])


def test_an_update_that_leaves_no_like_is_refused():
    model = Recommender("ease", tune=()).fit(PAST)
    with pytest.raises(InputError, match="no like would be left"):
        model.update(PAST.assign(quantity=-100, time=DAY.time.min()))
    assert len(model.recommend("u3")) == 20


def test_a_header_alone(cagcn, model, tmp_path):
    model.save(tmp_path)
    DAY[:0].to_csv(tmp_path / "day.csv", index=False)
    status, out, _ = cagcn("evaluate", tmp_path, "--test", tmp_path / "day.csv")
    assert status == 0 and json.loads(out) == NOTHING
    Path(tmp_path / "day.csv").write_text("")
    assert cagcn("evaluate", tmp_path, "--test", tmp_path / "day.csv")[0] == 2

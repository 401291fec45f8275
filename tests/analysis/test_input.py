import json
import warnings

import pandas as pd
import pytest
import torch

from tests.metrics.splits import split_of
from torch_geometric_cagcn import CAGCN, AddCIRWeights, InputError
from torch_geometric_cagcn.analysis import audit, audit_split
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph


def frame(**items_of):
    rows = [
        (user, item, rank)
        for user, items in items_of.items()
        for rank, item in enumerate(items, start=1)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "rank"])


TRAIN = frame(ann="ab", bob="c", cy="defg")[["user", "item"]]
TEST = frame(ann="cd", bob="a", cy="a")[["user", "item"]]
LISTS = frame(ann="cefd", bob="bade", cy="bca")


def recalls(lists, k=2):
    users = audit(TRAIN, TEST, {"m": lists}, k).per_user
    return dict(zip(users["user"], users["recall"], strict=True))


@pytest.mark.parametrize(
    "lists",
    [
        LISTS,
        LISTS.sample(frac=1, random_state=0),
        LISTS.assign(rank=LISTS["rank"] * 10 - 10),
        LISTS.assign(score=-LISTS["rank"]).drop(columns="rank")[::-1],
        LISTS.assign(score=LISTS["rank"]),
        LISTS.assign(rank=1),
    ],
    ids=["plain", "shuffled", "gaps", "scores", "rank first", "ties"],
)
def test_order_comes_from_the_rank_or_the_score(lists):
    with warnings.catch_warnings(action="error"):
        assert recalls(lists) == {"ann": 0.5, "bob": 1, "cy": 0}


def test_entries_without_a_rank_come_last_and_are_reported():
    with pytest.warns(UserWarning, match=r"without a rank or score .*: 3\."):
        ranks = LISTS["rank"].where(LISTS["rank"] > 1)
        assert recalls(LISTS.assign(rank=ranks)) == {"ann": 0, "bob": 1, "cy": 1}
    with pytest.warns(UserWarning, match=r"without a rank or score .*: 11\."):
        assert recalls(LISTS[["user", "item"]]) == {"ann": 0.5, "bob": 1, "cy": 0}


def test_every_fault_is_counted_and_reported(tmp_path):
    lists = frame(ann="aeec", bob="xxa", dan="abc")
    with pytest.warns(UserWarning, match="Check the lists of 'm'"):
        result = audit(TRAIN, TEST, {"m": lists}, k=3)

    assert result.list_counts["m"] == {
        "scored_users": 2,
        "missing_users": 1,
        "unknown_users": 1,
        "unknown_items": 2,
        "unranked": 0,
        "repeats": 1,
        "seen_items": 1,
        "short_lists": 1,
    }
    # Ann's "c" moves up to the second place; Bob's "a" stays in the third.
    assert result.per_user["ndcg"].tolist() == pytest.approx([0.3869, 0.5], abs=1e-4)
    result.save(tmp_path)
    saved = json.loads((tmp_path / "audit.json").read_text())
    assert saved["list_counts"] == result.list_counts
    assert "Check these lists" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("column", "known"), [("user", "'ann'"), ("item", "'a'")])
def test_ids_that_match_nothing_are_shown_from_both_sides(column, known):
    lists = LISTS.assign(**{column: "id-" + LISTS[column]})
    with pytest.raises(InputError, match=f"no {column} id matches.*'id-.*{known}"):
        recalls(lists)


def test_a_split_takes_lists_in_the_callers_ids():
    data = split_of([[0], [1]], 3)
    ids = {"user_ids": ["ann", "bob"], "item_ids": ["z", "y", "x"]}
    users = audit_split(data, {"m": frame(bob="y", ann="x")}, 1, **ids).per_user
    assert users[["user", "recall"]].to_numpy().tolist() == [["ann", 0], ["bob", 1]]


def test_a_model_is_asked_for_deep_lists():
    data = AddCIRWeights()(RandomUserSplit(0, 0.3)(synthetic_graph(50, 40, 500))[2])
    model = CAGCN(50, 40, embedding_dim=4)
    recs = {"model": model, "ranking": model.recommend(data, k=40)[0]}
    result = audit_split(data, recs, k=4)
    assert result.verdicts["model"] == result.verdicts["ranking"]
    assert result.verdicts["model"].depth_needed is None


def test_a_recommender_is_asked_in_its_own_ids():
    class Recommender:
        user_ids = ("ann", "bob", "cy")

        def recommend(self, users=None, k=10):
            return LISTS[LISTS["rank"] <= k]

    assert recalls(Recommender()) == {"ann": 0.5, "bob": 1, "cy": 0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"recs": {}}, "must name each model"),
        ({"recs": LISTS}, "must name each model"),
        ({"recs": {"m": 3}}, "expected a file"),
        ({"recs": {"m": torch.zeros(3, 2, dtype=torch.long)}}, "audit_split"),
        ({"train": split_of([[0]], 1)}, "audit_split"),
        ({"test": TRAIN}, "no pair that is not also in the training data"),
        ({"test": TEST[:2], "recs": {"m": LISTS[4:]}}, "none is for a user who has"),
        ({"k": 0}, "'k' must be"),
        ({"margin": 5}, "write 5% as 0.05"),
        ({"groups": "deciles"}, "'groups' must be"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        audit(**{"train": TRAIN, "test": TEST, "recs": {"m": LISTS}, **arguments})


@pytest.mark.parametrize("user_ids", [["ann"], ["ann", "ann"]])
def test_ids_must_name_each_node_once(user_ids):
    recs = {"m": torch.tensor([[0], [1]])}
    with pytest.raises(InputError, match="2 different ids"):
        audit_split(split_of([[0], [1]], 3), recs, user_ids=user_ids)


def test_repeat_purchases_keep_their_place_and_count():
    test, lists = frame(ann="ac")[["user", "item"]], frame(ann="abc")
    result = audit(TRAIN, test, {"m": lists}, 1, exclude_seen=False)
    ann = result.per_user.iloc[0]
    assert (ann["recall"], ann["test_degree"], ann["candidates"]) == (0.5, 2, 7)
    assert result.list_counts["m"]["seen_items"] == 0

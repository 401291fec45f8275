import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.clicks import FIXED, QUICK, shop
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.ranker.learning import Examples
from torch_geometric_cagcn.apps.recommender.features.extractor import FeatureNames
from torch_geometric_cagcn.apps.recommender.fit.evaluation import by_own_items
from torch_geometric_cagcn.apps.recommender.fit.second_stage import RankerTrainer
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.cluster import ONE_PROCESS
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.job_splits import make_splits

pytestmark = [
    pytest.mark.usefixtures("kept_second_stage"),
    pytest.mark.filterwarnings("ignore:.*'repeats'"),
]
LOG = shop()
END = np.quantile(LOG.time, 0.9, method="inverted_cdf")
PAST, FUTURE = LOG[LOG.time <= END], LOG[LOG.time > END]
TIMED = QUICK | {"tune": ("recency", "trend_share")}


def paths(**options):
    return Recommender("paths", tune=(), **options)


def recall(lists, truth):
    listed = lists.groupby("user").item.agg(set)
    wanted = truth.groupby("user").item.agg(set)
    return np.mean([len(own & listed[user]) / len(own) for user, own in wanted.items()])


def test_times_are_used_unasked_and_pay_on_the_future():
    timed = Recommender(**TIMED, k=5).fit(PAST, test=FUTURE)
    untimed = Recommender(**TIMED, k=5).fit(PAST, test=FUTURE, split="random")
    assert timed.metrics["split"] == "time"
    assert timed.metrics["recall@5"] > 2 * untimed.metrics["recall@5"]
    bare = Recommender(**TIMED, k=5).fit(PAST.drop(columns="time"))
    assert untimed.recommend().equals(bare.recommend())


def test_the_unit_and_the_origin_of_the_times_change_nothing():
    dates = pd.to_datetime(LOG.time, unit="s")
    lists = [
        Recommender(**FIXED, trend_share=0.3, recency=4.0)
        .fit(LOG.assign(time=time))
        .recommend()
        for time in (LOG.time, dates, (LOG.time - LOG.time.min()) * 1024)
    ]
    for other in lists[1:]:
        pd.testing.assert_frame_equal(other, lists[0], atol=1e-4)


@settings(max_examples=4, phases=[Phase.generate], deadline=None, derandomize=True)
@given(st.integers(0, 999), st.booleans())
def test_later_rows_move_no_earlier_feature(seed, repeats):
    """The rows after the validation window get other users, items and times."""
    log, rng = shop(num_rows=1200), np.random.default_rng(seed)
    later = log.index[1080:]
    changed = log.copy()
    changed.loc[later, "user"] = [f"u{n}" for n in rng.integers(200, size=len(later))]
    changed.loc[later, "item"] = [f"i{n}" for n in rng.integers(130, size=len(later))]
    changed.loc[later, "time"] += rng.integers(10**7, size=len(later))
    options = {"trend_share": 0.2, "recency": 4.0, "ease_share": 0.2, "gamma": 1.0}
    asked = make_settings(**FIXED, **options, half_life=0.25, repeats=repeats)

    def examples(rows):
        splits = make_splits(read_interactions(rows), test_size=0.1, repeats=repeats)[0]
        stage = Stage("search", Graph(splits.val.past))
        model = stage.fit(asked, list(asked.shares()))
        names = FeatureNames.for_new_ranker(stage.graph, model.blend, "terms", repeats)
        ranker_trainer = RankerTrainer(
            names, asked, ONE_PROCESS, False, num_users=100, is_timed=True
        )
        ranker_trainer.add(
            splits.val, stage, model, ranker_trainer.extractor(stage, model)
        )
        return Examples.joined(ranker_trainer.parts)

    for before, after in zip(examples(log), examples(changed), strict=True):
        assert len(before) > 20
        assert torch.equal(before, after)


def test_baselines_and_users_with_and_without_a_past():
    future = pd.concat([FUTURE, FUTURE[:30].assign(user="stranger")])
    model = paths(repeats=True, k=5, half_life=0.25).fit(PAST, test=future)
    metrics, known = model.metrics, model.metrics["known_users"]
    assert (known["users"], metrics["new_users"]["users"]) == (FUTURE.user.nunique(), 1)
    assert known["recall@5"] == pytest.approx(recall(model.recommend(k=5), FUTURE))

    ages = END - PAST.time
    last = ages.groupby([PAST.user, PAST.item]).min()
    scale = np.sort(ages[ages > 0])[((ages > 0).sum() - 1) // 2]
    trend = (0.5 ** (last / (0.25 * scale))).groupby("item").sum().nlargest(5)
    popular = model.recommend("stranger", k=5, unknown="popular")
    assert popular.item.tolist() == trend.index.tolist()
    assert_close(popular.score.tolist(), trend.tolist())
    everyone = pd.DataFrame({"user": FUTURE.user.unique()}).merge(popular.item, "cross")
    assert known["recent_popularity"]["recall@5"] == pytest.approx(
        recall(everyone, FUTURE)
    )

    had = FUTURE.merge(PAST[["user", "item"]].drop_duplicates(), "left", indicator=True)
    for name, side in ("repeat_items", "both"), ("new_items", "left_only"):
        expected = recall(model.recommend(k=5), had[had._merge == side])
        assert metrics[name]["recall@5"] == pytest.approx(expected)
    repeats = metrics["repeat_items"]
    assert repeats["own_items"]["recall@5"] > repeats["popularity"]["recall@5"]


def test_a_model_with_repeats_is_saved_and_serves_own_items(tmp_path):
    model = Recommender(**FIXED, repeats=True).fit(LOG)
    model.save(tmp_path)
    lists = Recommender.load(tmp_path).recommend(k=5)
    assert lists.equals(model.recommend(k=5))
    favourite = "i" + (lists.user.str[1:].astype(int) * 7 % 10).astype(str)
    assert (lists.item == favourite).groupby(lists.user).any().mean() > 0.8
    assert model.recommend(exclude_seen=True).merge(LOG, on=["user", "item"]).empty


def test_repeats_without_times_count_rows():
    model = paths(repeats=True, repeat_share=1.0).fit(LOG.drop(columns="time"))
    counts = LOG.item[LOG.user == "u3"].value_counts()
    assert model.recommend("u3", k=1).item[0] == counts.index[0]


def test_dropped_repeats_earn_a_warning():
    with pytest.warns(UserWarning, match="of the rows repeat.*'repeats'"):
        model = paths().fit(PAST)
    with pytest.warns(UserWarning, match=r"\d+ of the \d+ test pairs.*'repeats'"):
        model.evaluate(FUTURE)
    assert model.evaluate(FUTURE, repeats=True)["recall@20"] > 0


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        (LOG.assign(time=5), "all times are equal"),
        (LOG.assign(time=LOG.user.str[1:].astype(int)), "only 0 users"),
        (LOG.assign(time=LOG.time.where(LOG.index % 2 > 0)), "many rows have no time"),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_auto_falls_back_and_says_so_in_one_line(log, reason, caplog):
    model = paths().fit(log, test_size=0.2)
    assert [reason in line for line in caplog.messages] == [True]
    expected = paths().fit(log, test_size=0.2, split="random")
    assert model.metrics["recall@20"] == expected.metrics["recall@20"]


@pytest.mark.parametrize("role", ["test", "val"])
def test_auto_validates_as_the_held_out_file_was_cut(role):
    log = LOG.drop_duplicates(["user", "item"])
    for kind, held_out in {
        "time": log[-300:],
        "last": log.groupby("user").tail(1),
        "order": log.groupby("user").tail(3),
        "random": log[::5],
    }.items():
        model = paths().fit(log.drop(held_out.index), **{role: held_out})
        assert model.metrics["split"] == kind


@pytest.mark.parametrize("split", ["auto", "time", "last"])
@pytest.mark.parametrize("repeats", [False, True])
def test_every_past_row_precedes_the_future_and_equal_times_stay_together(
    split, repeats
):
    baskets = read_interactions(LOG.assign(time=LOG.time // 200_000))
    splits = make_splits(baskets, None, None, split, 0.1, repeats=repeats)[0]
    for fold in splits.val, splits.test, next(splits.extra_folds(0.1, 0)):
        future = fold.future
        if split == "last":
            assert (
                fold.past.user_last_time[future.pairs.row] < future.first_time
            ).all()
        else:
            assert fold.past.now < future.time.min()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("split", ["auto", "time", "last"])
@pytest.mark.parametrize("slip", [np.inf, 253402214400, 1.6e12, 2e9])
def test_a_mistaken_time_counts_as_a_missing_one(slip, split):
    found, expected = (
        paths(trend_share=0.3, half_life=0.25)
        .fit(LOG.assign(time=LOG.time.mask(LOG.index == 7, time)), split=split)
        .recommend()
        for time in (slip, np.nan)
    )
    assert found.equals(expected)


@pytest.mark.parametrize("repeats", [False, True])
def test_validation_rows_that_the_training_file_holds_too_are_not_learned(repeats):
    last = LOG.groupby("user").tail(1)
    whole, apart = (
        paths(repeats=repeats).fit(rows, val=last).metrics
        for rows in (LOG, LOG.drop(last.index))
    )
    assert whole["split"] == "last"
    assert whole["validation"] == pytest.approx(apart["validation"])
    with pytest.raises(ValueError, match="Every training row"):
        paths(repeats=repeats).fit(LOG, val=LOG, split="time")


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]])
def test_in_row_order_a_validation_file_follows_the_training_file(columns):
    rows = LOG.drop_duplicates(["user", "item"])[columns]
    model = paths(recency=2.0).fit(rows[:1800], val=rows[1800:], split="order")
    expected = paths(recency=2.0).fit(rows, split="order")
    assert model.metrics["split"] == "order"
    found, wanted = (
        each.recommend(k=90).set_index(["user", "item"]).score.sort_index()
        for each in (model, expected)
    )
    pd.testing.assert_series_equal(found, wanted, atol=1e-5)


def test_a_second_stage_without_validation_data_is_reported_as_left_out():
    metrics = paths(rerank=True, num_val=0).fit(LOG).metrics
    assert metrics["second_stage"] == {"kept": False, "users": 0}


def test_the_published_protocol_says_that_it_leaves_a_validation_file_unused():
    with pytest.warns(UserWarning, match="'val' is unused"):
        paths(protocol="published").fit(PAST[:2000], val=PAST[2000:], test=FUTURE)


def test_own_items_of_one_basket_are_ordered_by_popularity():
    basket = pd.DataFrame({"user": "b", "item": PAST.item.unique(), "time": END})
    model = paths(repeats=True).fit(pd.concat([PAST, basket]))
    own = by_own_items(Graph(model._state.model.log), model.settings, 1.0)
    user = own.users(torch.tensor([model.user_ids.get_loc("b")]))
    items = own.recommend(user, 5, Rules(exclude_seen=False))[0][0]
    popular = model.recommend("stranger", k=5, unknown="popular")
    assert model.item_ids[items.numpy()].tolist() == popular.item.tolist()

import numpy as np
import pandas as pd
import pytest

from tests.clicks import funnel
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.feedback import Meaning
from torch_geometric_cagcn.data.fold import split_log
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.data.log import Log


def frame_of(values, name="rating"):
    return pd.DataFrame({"user": range(len(values)), "item": 0, name: values})


def log_of(frame, targets=None, repeats=False, with_times=True):
    rows = read_interactions(frame, target_events=targets)
    return Log.from_rows(rows, Meaning.of(rows), with_times, repeats)


def totals(log):
    return log.feedback.per_pair("quantity", log.starts).tolist()


def pairs_in(matrix):
    return set(zip(matrix.row.tolist(), matrix.col.tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "values", "disliked"),
    [
        ("rating", [1, 2, 3, 4, 5, 5], [1, 2]),
        ("stars", [0.5, 2.5, 3, 4, 5], [0.5, 2.5]),
        ("rating", [1, 5, 6, 8, 10], [1, 5]),
        ("rating", [0, 0, 0, 0, 2, 8, 10], [2]),  # 0 is "not rated".
        ("rating", [-1, -1, 3, 7, 10], [3]),
        ("rating", [4, 5, np.nan], []),
        ("rating", [1, 1, 1, 1], []),
        ("rating", [1, 2] + [4, 5] * 99 + [55], [1, 2]),  # A typo sets no scale.
        ("rating", [1, 1, 1, 5, 5], [1, 1, 1]),
        ("rating", [1] * 90 + [2, 3, 4, 5], [1] * 90 + [2]),
        ("Review Rating", [-99, 1, 2, 3, 4, 5], [1, 2]),
        ("評価", [1, 2, 3, 4, 5, 999, 999], [1, 2]),
        ("stars", [0, 1, 3, 4, 5, 5], [0, 1]),
        ("stars", ["1 star", "2/5", "4.0 out of 5 stars", "5"], ["1 star", "2/5"]),
        ("score", [1, 2, 3, 4, 5, 5], [1, 2]),
        ("score", [1, 1, 1, 1, 2, 3, 5], []),
        ("weight", [1 / 3, 2 / 3, 1, 1], []),
        ("click", [0, 0, 1], []),
        ("liked", ["no", "yes"], ["no"]),
        ("rating", [-9.5, -0.3, 2.25, 8], [-9.5, -0.3]),
        ("score", [-1, 1, 1], [-1]),
        ("score", np.linspace(0.1, 1, 30), []),
        ("label", [0, 0, 0, 1], [0, 0, 0]),
        ("label", [False, True, True], [False]),
        ("quantity", [-2, 0, 1, 1, 48], [-2]),
        ("rating", [0, 1, 50, 90, 100], [0, 1, 50]),
        ("rating", [0, 1, 3, 4, 4], [0, 1]),
        ("rating", [-1, 0.5, 1, 4, 5], [0.5, 1]),
        ("plays", [1, 2, 4, 5, 5], []),
    ],
)
@pytest.mark.filterwarnings("ignore:.*off the scale")
def test_which_values_are_dislikes(name, values, disliked):
    log = log_of(frame_of(values, name))
    assert np.array(values)[log.is_disliked].tolist() == disliked


def test_all_that_passes_a_filter_is_a_like():
    data = read_interactions(frame_of([1, 4, 5, 10, 10]), min_rating=4)
    assert Log.from_rows(data, Meaning.of(data)).liked.num_rows == 4


def test_odd_cells_and_columns():
    with pytest.warns(UserWarning, match="'good' is not a number; 1 row"):
        assert log_of(frame_of(["5", "good", "1"])).is_disliked.tolist() == [
            0,
            0,
            1,
        ]
    data = read_interactions(frame_of([f"concert {n}" for n in range(300)], "event"))
    assert not data.feedback and "100 kinds" in data.summary.notes[0]
    with pytest.raises(InputError, match=r"'Buy'.*\['view', 'buy'\]"):
        log_of(frame_of(["view", "view", "buy"], "event"), "Buy")
    with pytest.raises(InputError, match="event_column"):
        log_of(frame_of([4, 5]), "buy")


def random_rows(seed, **columns):
    rng = np.random.default_rng(seed)
    drawn = {name: rng.choice(values, 300) for name, values in columns.items()}
    ends = {"user": np.arange(300) % 10, "item": rng.permutation(300) % 12}
    return pd.DataFrame(ends | drawn | {"time": rng.permutation(300)})


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("repeats", [False, True])
def test_the_latest_rating_and_the_sum_of_amounts_decide(seed, repeats):
    rows = random_rows(seed, rating=[1, 2, 3, 4, 5, np.nan])
    latest = rows.sort_values("time").groupby(["user", "item"]).rating.last()
    log = log_of(rows, repeats=repeats)
    for each in log, log.without_times(repeats):
        assert pairs_in(each.disliked) == set(latest[latest <= 2].index)
        assert pairs_in(each.liked.pairs) == set(latest[~(latest <= 2)].index)

    rows = random_rows(seed, quantity=[-3, 0, 1, 2]).assign(time=np.arange(300) // 100)
    pairs = rows.groupby(["user", "item"])
    total, some = pairs.quantity.sum(), pairs.quantity.apply(np.any)
    bought, back = (
        rows.time.where(is_in, -1).groupby([rows.user, rows.item]).max()
        for is_in in (rows.quantity > 0, rows.quantity < 0)
    )
    for with_times, is_liked in (
        (True, (total > 0) | (bought > back)),
        (False, total > 0),
    ):
        log = log_of(rows, repeats=repeats, with_times=with_times)
        assert pairs_in(log.liked.pairs) == set(total[is_liked].index)
        assert pairs_in(log.seen) == set(total[some].index)


@pytest.mark.parametrize("seed", range(3))
def test_events_are_liked_wanted_and_seen_as_their_rows_say(seed):
    rows = random_rows(seed, event=["view", "view", "cart", "purchase", "Refunded"])
    last = rows.pivot_table("time", ["user", "item"], "event", "max").fillna(-1)
    count = rows.pivot_table("time", ["user", "item"], "event", "count").fillna(0)
    is_undone = (last.Refunded > last.purchase) & (count.Refunded >= count.purchase)
    undone = set(last[is_undone].index)
    bought = set(last[last.purchase >= 0].index) - undone
    for order in rows, rows[::-1]:
        log = log_of(order, "purchase")
        assert pairs_in(log.disliked) == undone
        assert pairs_in(log.wanted.pairs) == bought
        assert pairs_in(log.seen) == bought | undone
        assert pairs_in(log.liked.pairs) == set(last.index) - undone
    kept = last.drop(list(undone))
    event_weights = dict(zip(log.meaning.events, Graph(log).event_weights, strict=True))
    carted = kept[kept.cart >= 0]
    expected = ((carted.purchase >= 0).sum() + 0.5) / (len(carted) + 1)
    assert (event_weights["purchase"], event_weights["cart"]) == pytest.approx(
        (1, expected)
    )


@pytest.mark.parametrize("with_times", [True, False])
def test_joining_a_log_with_itself_changes_nothing(with_times):
    rows = random_rows(0, event=["view", "purchase"], quantity=[1, 2, 3])
    log = log_of(rows, repeats=True, with_times=with_times)
    again = log.joined(log)
    assert again.count.equal(log.count)
    assert np.array_equal(again.event, log.event)
    assert totals(again) == totals(log)


def test_amounts_without_times_add_up_but_not_twice():
    first, second = (log_of(frame_of([amount], "quantity")) for amount in (5, -1))
    both = first.joined(second)
    for log in both, both.joined(second), both.joined(first):
        assert totals(log) == [4]


@pytest.mark.parametrize(
    ("story", "is_disliked"),
    [
        ("purchase 6, refund 1", False),
        ("purchase 1, purchase 1, refund 1", False),
        ("purchase 6, dislike 1", True),
        ("cart 2, purchase 2, refund 2", True),
        ("purchase 2, refund -2, view 0", True),
        ("purchase 2, refund nan", True),
        ("purchase 1, refund 1, purchase 1", False),
    ],
)
def test_what_a_refund_takes_back(story, is_disliked):
    rows = [(0, *step.split()) for step in story.split(",")] + [(1, "view", "0")] * 4
    frame = pd.DataFrame(rows, columns=["user", "event", "quantity"])
    assert log_of(frame.assign(item=0, time=frame.index)).is_disliked[0] == is_disliked


@pytest.mark.parametrize(
    ("stated", "is_disliked"), [(None, True), ("view", True), ((), False)]
)
def test_the_profile_says_which_kinds_a_refund_is_set_against(stated, is_disliked):
    events = ["view", "view", "view", "rent", "refund"]
    frame = pd.DataFrame({"user": 0, "item": 0, "event": events, "time": range(5)})
    rows = read_interactions(frame, browse_events=stated)
    assert rows.profile.browse_events == (("view",) if is_disliked else ())
    assert Log.from_rows(rows, Meaning.of(rows)).is_disliked.tolist() == [is_disliked]


def test_a_random_split_holds_out_every_event_of_a_purchased_pair():
    log = log_of(funnel(num_users=40), "purchase", with_times=False)
    for fold in split_log(log, "random", 0.25, 0.25, 0):
        targets = pairs_in(fold.targets(False))
        assert targets and not targets & pairs_in(fold.past.pairs)


@pytest.mark.parametrize("kind", ["last", "order", "time"])
def test_no_event_after_a_held_out_purchase_is_in_the_past(kind):
    log = log_of(funnel(num_users=40), "purchase")
    for fold in split_log(log, kind, 0.25, 0.25, 0):
        future = fold.future.wanted
        assert (fold.past.user_last_time[future.pairs.row] < future.first_time).all()
        assert pairs_in(future.pairs) & pairs_in(fold.past.pairs)  # It was in the cart.
        assert pairs_in(fold.targets(False)) == pairs_in(future.pairs)


def test_without_times_rows_count_from_the_end_of_each_history():
    rows = pd.DataFrame({"user": [1, 0, 1, 0, 1], "item": [2, 1, 0, 0, 1]})
    for frame in rows, rows.assign(rating=5):
        log = make_splits(read_interactions(frame), split="last", test_size=0)[0].final
        assert log.time.tolist() == [0, -1, -1, 0, -2]

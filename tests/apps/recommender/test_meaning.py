"""What a log means, from a file to the lists. All data is synthetic.

The customer V bought `p1`, and then did something that decides whether it is listed.
"""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.analysis import audit, compare
from torch_geometric_cagcn.data import ReadingProfile, read_interactions

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")
N = np.arange(600)
BASE = pd.DataFrame(
    {
        "customer": [f"c{n % 40}" for n in N],
        "sku": [f"p{(n * 7 + n // 40) % 31}" for n in N],
        "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(N, "h"),
    }
)
LATER = pd.Timestamp("2025-01-26")


def log(usual, story):
    """`usual` has the other customers' cells, and `story` those of V's rows on p1."""
    rows = BASE.assign(**{name: np.resize(cells, 600) for name, cells in usual.items()})
    own = pd.DataFrame(story).assign(customer="V", sku="p1")
    own["day"] = LATER + pd.to_timedelta(np.arange(len(own)), "h")
    return pd.concat([rows, rows[:1].assign(customer="V"), own], ignore_index=True)


def fit(rows, **options):
    return Recommender("ease", tune=()).fit(rows, **options)


def is_listed(model, exclude_seen=False):
    return "p1" in model.recommend("V", 99, exclude_seen=exclude_seen)["item"].tolist()


@pytest.mark.parametrize(
    ("usual", "story", "expected"),
    [
        *(
            ({name: [1, 2, 1]}, {name: [2, -2]}, False)
            for name in ("order_qty", "QtyOrdered", "Units Sold", "Menge", "购买数量")
        ),
        ({"qty": [1, 2], "rating": [np.nan, 5, 4, 2, 3]}, {"qty": [1, -1]}, False),
        (
            {"qty": [1, 2], "rating": [np.nan, 5, 4, 2, 3]},
            {"qty": [1], "rating": 1},
            False,
        ),
        (
            {"qty": [1, 2], "line": ["SALE"]},
            {"qty": 1, "line": ["SALE", "RETURN"]},
            False,
        ),
        ({"status": ["shipped", "paid", "open"]}, {"status": ["Cancelled"]}, False),
        (
            {"FeedbackType": ["read", "like", "star"]},
            {"FeedbackType": ["dislike"]},
            False,
        ),
        ({"rating": [1] * 20 + [2, 3, 4, 5]}, {"rating": [1]}, False),
        ({"rating": [5, 4, 3, 2, 0, 5]}, {"rating": [0]}, False),
        ({"event": ["buy"]}, {"event": ["buy"] * 10 + ["refund"]}, True),
        ({"event": ["buy"]}, {"event": ["buy", "refund"]}, False),
        ({"qty": [1, 2]}, {"qty": [0]}, True),
        *(
            (
                {"status": ["completed"], "order_id": N},
                {"status": ["completed", "cancelled"], "order_id": [900, second]},
                second != 900,
            )
            for second in (900, 901)
        ),
        (
            {"ticket_type": ["single", "return", "return"]},
            {"ticket_type": ["return"]},
            True,
        ),
        ({"is_recommended": [True, True, False]}, {"is_recommended": [False]}, False),
        ({"event": ["购买", "浏览", "浏览"]}, {"event": ["购买", "退款"]}, False),
    ],
    ids=str,
)
@pytest.mark.parametrize("split", ["auto", "random"])
def test_whether_the_item_is_listed(usual, story, expected, split, tmp_path):
    log(usual, story).to_csv(tmp_path / "log.csv", index=False)
    model = fit(tmp_path / "log.csv", split=split)
    model.save(tmp_path)
    assert is_listed(model) == is_listed(Recommender.load(tmp_path)) == expected


def test_what_was_not_bought_is_not_hidden():
    assert is_listed(fit(log({"qty": [1, 2]}, {"qty": [0]})), exclude_seen=True)
    assert is_listed(
        fit(log({"clicked": [1, 0, 0]}, {"clicked": [0]})), exclude_seen=True
    )
    kinds = ["view", "view", "add_to_cart", "remove_from_cart", "purchase"]
    rows = log({"event": [*kinds[::-1], "view", "view"]}, {"event": kinds[:3]})
    assert is_listed(fit(rows), exclude_seen=True)
    assert not is_listed(fit(rows, target_events="*"), exclude_seen=True)


def test_a_value_off_the_scale_is_counted():
    rows = log({"rating": [5, 4, 3, 2, 1, 4, 5]}, {"rating": [1]})
    rows.loc[3, "rating"] = -99
    with pytest.warns(UserWarning, match="1 row with a rating off the scale.*-99"):
        model = fit(rows)
    latest = rows.replace(-99, np.nan).groupby(["customer", "sku"]).rating.last()
    assert f"dislikes: {(latest <= 2).sum()}" in model.understanding


@pytest.mark.parametrize(
    ("usual", "story", "answer", "expected"),
    [
        ({"rating": [1, 1, 3]}, {"rating": [1]}, {"quantity_column": "rating"}, True),
        ({"rating": [1, 3, 5]}, {"rating": [1]}, {"like_above": 2}, False),
        ({"rating": [1, 3, 5]}, {"rating": [1]}, {"ratings": "ignore"}, True),
        (
            {"rating": ["good", "bad", "good"]},
            {"rating": ["bad"]},
            {"event_column": "rating", "negative_events": "bad"},
            False,
        ),
        (
            {"is_returned": [0]},
            {"is_returned": [1]},
            {"event_column": "is_returned", "negative_events": 1},
            False,
        ),
        (
            {"is_returned": [0]},
            {"is_returned": [1]},
            {"ignore_columns": "is_returned"},
            True,
        ),
        (
            {"food_rating": [5, 1, 4], "service_rating": [2, 3, 5, 4, 1, 1, 2]},
            {"service_rating": [1]},
            {"rating_column": "service_rating"},
            False,
        ),
    ],
    ids=str,
)
def test_a_question_stops_the_fit_until_it_is_answered(usual, story, answer, expected):
    with pytest.raises(InputError, match=f"{next(iter(usual))}.*ignore_columns"):
        fit(log(usual, story))
    assert is_listed(fit(log(usual, story), **answer)) == expected


def test_harmless_columns_are_named_and_stop_nothing():
    rows = log({"qty": [1, 2]}, {"qty": [1]})
    item, user = rows.sku.str[1:].astype(int), rows.index % 40
    harmless = {
        "avg_rating": rows.index % 5,
        "product_rating": 1 + item % 5,
        "content_rating": np.where(item % 2, "PG", "R"),
        "stock_qty": rows.index % 7,
        "unit_price": 1.5 + item,
        "price_type": np.where(rows.index % 3, "sale", "regular"),
        "return_policy": "30 days",
        "customer_type": np.where(user % 2, "new", "returning"),
    }
    model = fit(rows.assign(**harmless))
    assert model.understanding.endswith(f"dislikes: 0; not used: {', '.join(harmless)}")
    assert model.recommend().equals(fit(rows).recommend())


def test_positions_are_said():
    rows = BASE[["customer", "sku"]].set_axis([0, 1], axis=1)
    assert "user = column 1, item = column 2" in fit(rows).understanding


def test_a_matrix_of_shares_holds_strengths():
    values = np.resize([1 / 3, 2 / 3, 1], 600)
    model = fit(scipy.sparse.coo_array((values, (N % 40, N // 40 + N % 7))))
    assert (
        model.understanding.startswith("amounts")
        and "dislikes: 0" in model.understanding
    )


def test_an_update_is_held_to_the_profile():
    model = fit(log({"qty": [1, 2], "shop": ["York"]}, {"qty": [1]}))
    day = pd.DataFrame(
        {"customer": ["V"], "sku": "p1", "day": LATER + pd.Timedelta("1D")}
    )
    renamed = day.assign(pieces=-1, shop="York")
    for form in renamed, read_interactions(renamed):
        with pytest.raises(InputError, match=r"lacks.*'qty'.*\['pieces'\]"):
            model.update(form, check=False)
    with pytest.raises(InputError, match="train again"):
        model.update(day, ratings="ignore")
    assert model.update(day.assign(sku="p2", shop="York")).last_update.added == 1
    assert not is_listed(model.update(renamed, quantity_column="pieces"))


@pytest.mark.parametrize("is_timed", [True, False])
def test_a_second_order_is_no_rerun(is_timed):
    def order(number, qty):
        row = {
            "customer": ["V"],
            "sku": "p1",
            "order_id": number,
            "qty": qty,
            "day": LATER,
        }
        return pd.DataFrame(row).iloc[:, : 4 + is_timed]

    rows = log({"qty": [1, 2]}, {"qty": []}).assign(order_id=lambda rows: rows.index)
    model = fit(rows if is_timed else rows.drop(columns="day"))
    for number, qty, added in ("A1", 1, 1), ("A2", 1, 1), ("A2", 1, 0), ("C7", -1, 1):
        assert model.update(order(number, qty)).last_update.added == added
    assert is_listed(model)
    assert not is_listed(model.update(order("C8", -1)))


def test_a_profile_states_what_no_rule_can_guess(tmp_path):
    rows = log({"pieces": [1, 2], "art": ["V", "W"]}, {"pieces": 1, "art": ["V", "R"]})
    stated = ReadingProfile(
        quantity_column="pieces", event_column="art", negative_events=("R",)
    )
    model = fit(rows, profile=stated)
    assert is_listed(fit(rows)) and not is_listed(model)
    model.profile.save(tmp_path / "shop.toml")
    again = fit(rows, profile=tmp_path / "shop.toml")
    assert again.profile == model.profile
    assert is_listed(fit(rows, profile=tmp_path / "shop.toml", negative_events=()))
    with pytest.raises(InputError, match="'like_above' needs ratings"):
        fit(rows, like_above=3)
    (tmp_path / "shop.toml").write_text("quantity_colum = 'pieces'")
    with pytest.raises(InputError, match="no field 'quantity_colum'"):
        fit(rows, profile=tmp_path / "shop.toml")


def test_audit_and_compare_read_and_split_as_a_fit_does():
    rows = log({"rating": [5, 4, 3, 2, 1, 4, 5]}, {"rating": [1]})
    model = Recommender("ease", k=5).fit(rows, test_size=None)
    runs = compare(rows, ["ease"], 1, k=5).runs.query(
        "group == 'all' and metric == 'recall@5'"
    )
    known = model.metrics["known_users"]
    assert runs[["users", "value"]].to_numpy()[0] == pytest.approx(
        [known["users"], known["recall@5"]]
    )

    past, future = rows[:540], rows[540:600]
    model = fit(past)
    result = audit(past, future, {"model": model}, k=5).per_user.query(
        "model == 'model'"
    )
    assert result["recall"].mean() == pytest.approx(
        model.evaluate(future, 5)["recall@5"]
    )


def test_each_state_of_an_order_is_a_purchase():
    rows = log({"status": ["paid", "shipped", "delivered"]}, {"status": ["delivered"]})
    assert not is_listed(fit(rows), exclude_seen=True)


def test_the_first_refund_may_come_in_an_update():
    rows = log({"status": ["completed"]}, {"status": ["completed"]})
    model = fit(rows)
    assert is_listed(model)
    refund = rows[-1:].assign(status="refunded", day=LATER + pd.Timedelta("1h"))
    assert not is_listed(model.update(refund))


def test_an_items_weight_is_no_feedback():
    model = fit(BASE.assign(weight=BASE["sku"].str[1:].astype(int) % 5 + 1))
    assert model.understanding == "not used: weight"


def test_a_review_of_a_customers_only_order_is_a_rating():
    rows = BASE.assign(customer=N // 3, day=N // 3, review_score=N // 3 % 5 + 1)
    profile = read_interactions(rows, time_column="day").profile
    assert profile.rating_column == "review_score"


def test_what_was_said_of_a_role_goes_with_its_column():
    rows = log({"rating": [5, 4, 3, 2, 1, 4, 5]}, {"rating": [1]})
    profile = read_interactions(rows).profile
    assert fit(rows, profile=profile, rating_range=(1, 8)).profile.like_above == 4
    for options in {"ignore_columns": "rating"}, {"quantity_column": "rating"}:
        assert is_listed(fit(rows, profile=profile, **options))
    assert is_listed(fit(rows, profile=profile, ratings="amounts"))


def test_a_flag_is_named_and_asked_about_once():
    model = fit(BASE.assign(is_returned=0))
    assert model.understanding == "not used: is_returned"
    day = BASE[:9].assign(day=LATER, is_returned=N[:9] % 2)
    with pytest.raises(InputError, match="'is_returned'"):
        model.update(day)
    model.update(day, ignore_columns="is_returned")
    model.update(day.assign(day=LATER + pd.Timedelta("1h")))
    assert model.profile.ignore_columns == ("is_returned",)


def test_the_date_of_a_return_is_a_question_unless_events_tell_of_it():
    is_returned = N % 9 == 0
    rows = BASE.assign(returned_at=np.where(is_returned, "2025-02-01", ""))
    with pytest.raises(InputError, match="what does the column 'returned_at' hold"):
        fit(rows)
    model = fit(rows.assign(status=np.where(is_returned, "Returned", "Complete")))
    assert "Returned as no like" in model.understanding

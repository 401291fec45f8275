"""Cold items find their neighbours by any kind of column. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.clicks import QUICK, by_topic, catalogue
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.data import read_items

TOPIC = np.arange(130) % 5
IDS = pd.Series([f"i{item}" for item in range(130)])


def fit(items, **options):
    return Recommender("ease", tune=()).fit(by_topic(), items=items, **options)


def neighbours_are_right(model):
    found = model.similar_items(IDS[120:].tolist(), k=5)
    topics = found[["query", "item"]].map(lambda name: int(name[1:]) % 5)
    return len(found) == 50 and (topics["query"] == topics["item"]).all()


@pytest.mark.parametrize(
    "titles",
    [
        ["कहानी", "किताब", "खिलौना", "मसाला", "कुर्ता"],
        ["कल", "काल", "कील", "कुल", "केला"],
        [f"Vitamin {letter}" for letter in "ABCDE"],
        ["パン", "バン", "ハン", "ペン", "ピン"],
        ["ชาเขียวร้อน", "ถุงเท้าขนสัตว์", "สายยางรดน้ำ", "แผ่นดนตรี", "กล่องปริศนา"],
    ],
    ids=lambda titles: titles[0],
)
def test_words_in_any_script(titles):
    table = pd.DataFrame({"sku": IDS, "title": np.array(titles)[TOPIC]})
    assert neighbours_are_right(fit(table))


@pytest.mark.parametrize("name", ["tag_id", "tag"])
def test_a_row_for_each_numeric_tag(name):
    rows = [pd.DataFrame({"sku": IDS, name: tags}) for tags in (900, 100 + TOPIC)]
    assert neighbours_are_right(fit(pd.concat(rows, ignore_index=True)))


@pytest.mark.parametrize("prices", [["1,249.50", "7.25"], ["1.249,50", "7,25"]])
def test_prices_with_thousands(prices):
    found = read_items(pd.DataFrame({"sku": ["a", "b"], "price": prices}))
    assert found["price"].tolist() == [1249.5, 7.25]


def test_a_sparse_matrix_is_refused():
    with pytest.raises(InputError, match="which item each row is"):
        fit(scipy.sparse.eye(130, format="csr"))


@pytest.mark.parametrize("is_late", [False, True])
def test_a_column_of_sales_is_ignored_whenever_it_comes(is_late):
    sales = IDS.map(by_topic()["item"].value_counts()).fillna(0)
    table = pd.DataFrame({"sku": IDS, "shelf": TOPIC * 1.5, "sales": sales})
    with pytest.warns(UserWarning, match=r"Ignored the catalogue's columns \['sales'"):
        model = fit(None).update(items=table, refit=True) if is_late else fit(table)
    assert model.update(items=table).profile.item_columns["sales"] == "ignore"
    stated = fit(None).update(items=table, refit=True, item_columns={"sales": "number"})
    assert stated.profile.item_columns["sales"] == "number"


def test_kinds_can_be_stated_and_are_kept(tmp_path):
    table = pd.DataFrame(
        {"sku": IDS, "shelf": TOPIC * 1.5, "sales": np.arange(130) // 13}
    )
    model = fit(table, item_columns={"sales": "ignore", "shelf": "label"})
    assert neighbours_are_right(model)
    model.save(tmp_path)
    model = Recommender.load(tmp_path).update(items=table[:1].assign(sales="many"))
    assert model.profile.item_columns == {"shelf": "label", "sales": "ignore"}
    with pytest.raises(InputError, match="names 'sale', which the catalogue lacks"):
        fit(table, item_columns={"sale": "ignore"})


@pytest.mark.parametrize(
    "flags",
    [(True, False), ("yes", "no"), (12, 0), ("t", "f"), ("in_stock", "out_of_stock")],
)
def test_an_unavailable_item_is_in_no_list(flags):
    gone = {"i5", "i125"}
    model = fit(catalogue().assign(available=np.where(IDS.isin(gone), *flags[::-1])))
    for lists in (
        model.recommend(k=130, exclude_seen=False),
        model.recommend(history=["i0"], allow=["i5", "i10"]),
        model.recommend("stranger", k=130, unknown="popular"),
        model.similar_items(k=130),
    ):
        assert len(lists) and not gone & set(lists["item"])
    model.update(items=pd.DataFrame({"item": ["i5"], "available": [flags[0]]}))
    assert model.recommend(history=["i0"], allow=gone)["item"].tolist() == ["i5"]


@pytest.mark.usefixtures("kept_second_stage")
def test_cold_items_get_the_places_that_validation_shows():
    def cold_scores(**settings):
        model = Recommender(**QUICK, **settings).fit(by_topic(), items=catalogue())
        lists = model.recommend("u0", allow=IDS[120:]).sort_values("item")
        return model.settings.cold_weight, lists["score"].to_numpy()

    (weight, scores), (_, unweighted) = cold_scores(), cold_scores(cold_weight=1.0)
    # None of the 160 validation targets is cold, and the ranker is shown one in ten.
    assert weight == pytest.approx(9 / 161)
    assert scores - unweighted == pytest.approx(np.full(10, np.log(weight)), abs=1e-4)


def test_availability_in_unknown_words_is_a_question():
    with pytest.raises(InputError, match=r"'available' holds 'tak'.*'item_columns'"):
        fit(catalogue().assign(available=np.resize(["tak", "nie"], len(IDS))))
    with pytest.raises(InputError, match="'item_columns' needs 'items'"):
        fit(None, item_columns={"shelf": "ignore"})

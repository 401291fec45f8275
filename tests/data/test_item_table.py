import numpy as np
import pandas as pd
import pytest

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_items

ITEMS = pd.DataFrame(
    {
        "sku": ["007", "b", "c"],
        "name": ["Tea, green", "", "Mug"],
        "price": [2.5, np.nan, 7],
        "tags": [["hot", "drink"], [], ["hot"]],
        "vector": [[0.5, -1.0], None, [2.0, 1e-05]],
    }
)


def assert_is_the_catalogue(found):
    assert found.index.tolist() == ["007", "b", "c"]
    assert found["name"].tolist() == ["Tea, green", "", "Mug"]
    numbers = found[["price", "vector[0]", "vector[1]"]].to_numpy()
    np.testing.assert_equal(numbers, [[2.5, 0.5, -1], [np.nan] * 3, [7, 2, 1e-05]])


@pytest.mark.parametrize("form", ["frame", "index", "csv", "parquet", "jsonl"])
def test_every_form_gives_the_same_catalogue(form, tmp_path):
    path = tmp_path / f"items.{form}"
    save = {
        "csv": lambda: ITEMS.to_csv(path),
        "parquet": lambda: ITEMS.to_parquet(path),
        "jsonl": lambda: ITEMS.to_json(path, orient="records", lines=True),
    }
    frames = {"frame": ITEMS, "index": ITEMS.set_index("sku").rename_axis(None)}
    found = read_items(frames[form] if form in frames else save[form]() or path)
    assert_is_the_catalogue(found)
    assert_is_the_catalogue(read_items(found))
    assert len(found.columns) == 5


def test_rows_of_one_id_are_joined(tmp_path):
    path = tmp_path / "movies.dat"
    path.write_text("1::Heat::Crime\n2::Up::Comedy\n1::Heat::Drama\n")
    assert read_items(path).to_numpy().tolist() == [
        ["Heat", "Crime|Drama"],
        ["Up", "Comedy"],
    ]


def test_bad_tables_name_the_cure():
    for table, message in (
        (ITEMS.rename(columns={"sku": "thing"}), "item_column"),
        (ITEMS[["sku"]], "only ids"),
        (ITEMS.assign(vector=[[0.5], [0.5, 1.5], None]), "differ in length"),
        (ITEMS.assign(tags=[{"a": 1}] * 3), "'tags' holds"),
    ):
        with pytest.raises(InputError, match=message):
            read_items(table)


@pytest.mark.parametrize(
    "header", ["title,stock,item_id", "artist,title,track_id", "brand,product,sku"]
)
def test_the_surest_name_has_the_ids(header):
    table = pd.DataFrame([["a", 1, "x"], ["b", 2, "y"]], columns=header.split(","))
    assert read_items(table).index.tolist() == ["x", "y"]


def test_an_index_comes_before_a_title_and_rivals_are_refused(tmp_path):
    table = pd.DataFrame({"title": ["007", "300"], "kind": "film"}, ["x", "y"])
    table.to_csv(tmp_path / "items.csv")
    for source in table, tmp_path / "items.csv", table.title:
        assert read_items(source).title.to_dict() == {"x": "007", "y": "300"}
    with pytest.raises(InputError, match="'id' or 'product_id'"):
        read_items(table.assign(id=[1, 2], product_id=[3, 4]))


def test_a_few_words_among_numbers_count_as_empty():
    table = pd.DataFrame({"item": range(30), "price": ["on request", *"7" * 29]})
    with pytest.warns(UserWarning, match="'on request'"):
        assert read_items(table).price.sum() == 7 * 29


@pytest.mark.parametrize(
    "prices",
    [
        ["$3.50", "$1,299.00", "$1,250,000", "", "12"],
        ["3,50 €", "1.299,00\u00a0€", "1 250 000 €", "", "12€"],
        ["£ 3.5", "£1,299", "£1250000", "", "£12"],
    ],
)
def test_prices_with_a_currency_sign_are_numbers(prices):
    levels = ["$", "$$", "$$$", "$", "$$"]
    items = pd.DataFrame({"item": list("abcde"), "price": prices, "level": levels})
    found = read_items(items)
    assert found.price.fillna(0).tolist() == [3.5, 1299, 1_250_000, 0, 12]
    assert found.level.tolist() == levels

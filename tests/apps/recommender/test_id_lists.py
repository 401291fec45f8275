"""A list of ids applies in whatever form it comes, or the call fails."""

import io
from pathlib import Path

import pandas as pd
import pytest

from tests.clicks import clicks
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.data import read_ids, read_interactions, write_csv

pytestmark = pytest.mark.filterwarnings("ignore:All rows of", "ignore:The model does")
FORMS = {
    "lines": "{a}\n\n{b}\n",
    "header": "{name}\r\n{a}\r\n{b}\r\n",
    "table": "{name},stock\n{a},0\n{b},0\n",
    "second column": "note;{name}\nlate, again;{a}\n;{b}\n",
    "title": "Export of 1 June\n\n{name}\tday\n{a}\t2025-06-01\n{b}\t2025-06-01\n",
    "no header": "{a},2025-06-01\n{b},2025-06-02\n",
    "quoted": '\ufeff"{a}"\n"{b}"\n',
    "index": ",{name}\n0,{a}\n1,{b}\n",
    "id": "id,reason\n{a},asked\n{b},asked\n",
    "spaces": "{a} 2025-06-01\n{b} 2025-06-02\n",
    "json": '["{a}", "{b}"]',
    "objects": '{{"{name}": "{a}", "n": 1}}\n{{"{name}": "{b}", "n": 2}}\n',
}


@pytest.fixture(params=["text", "numbers"])
def model(request):
    rows = clicks()
    if request.param == "numbers":
        rows = rows.assign(user=rows.user.str[1:], item=rows.item.str[1:])
    return Recommender("ease", tune=()).fit(rows)


def listed(model, **rules):
    lists = model.recommend(model.user_ids[3], k=200, exclude_seen=False, **rules)
    return set(lists["item"])


def file_of(folder, text):
    (folder / "list.csv").write_bytes(text.encode())
    return folder / "list.csv"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_applies(model, form, tmp_path):
    a, b = model.item_ids[5:7]
    path = file_of(tmp_path, FORMS[form].format(a=a, b=b, name="SKU"))
    assert listed(model, allow=path) == {a, b}
    assert listed(model, block=path) == set(model.item_ids) - {a, b}
    a, b = model.user_ids[5:7]
    path = file_of(tmp_path, FORMS[form].format(a=a, b=b, name="Customer ID"))
    others = set(model.user_ids) - {a, b}
    assert set(model.forget(path).user_ids) == others


def test_frames_and_typed_files(model, tmp_path):
    ids = model.item_ids[5:7].tolist()
    stock = pd.DataFrame({"sku": ids, "stock": [3, 4]})
    stock.to_parquet(tmp_path / "stock.parquet")
    stock.to_excel(tmp_path / "stock.xlsx", index=False)
    for form in stock, stock.set_index("sku"), stock.sku, *tmp_path.iterdir():
        assert listed(model, allow=form) == set(ids)
    pairs = stock.assign(customer=model.user_ids[4])
    assert listed(model, allow=pairs) == set(model.item_ids)


def test_an_id_may_hold_separators(tmp_path):
    rows = clicks().replace({"u3": "Smith, John", "u4": "Smith", "i5": "green tea"})
    model = Recommender("ease", tune=()).fit(rows)
    assert listed(model, allow=file_of(tmp_path, "green tea\n")) == {"green tea"}
    model.forget(file_of(tmp_path, "Smith, John\n"))
    assert "Smith" in model.user_ids and "Smith, John" not in model.user_ids


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("nobody\nnothing\n", "knows none"),
        ("{a},{b}\n", "no single column"),
        ("order,day\n900001,1\n", "no single column|knows none"),
        ("{a}\n{b},{a}\n", "no single column|as one"),
        ("{a}\n{spelled}\n", "looks like"),
    ],
)
def test_a_list_that_would_miss_is_an_error(model, tmp_path, text, message):
    def path_for(ids):
        a, b = ids[5:7]
        spelled = f"0{b}" if b.isdecimal() else b.upper()
        return file_of(tmp_path, text.format(a=a, b=b, spelled=spelled))

    for rule in "allow", "block":
        with pytest.raises(InputError, match=message):
            listed(model, **{rule: path_for(model.item_ids)})
    with pytest.raises(InputError, match=message):
        model.forget(path_for(model.user_ids))
    assert len(model.user_ids) == 80 and not model.provenance.forgotten


def test_a_list_of_the_other_kind_is_an_error(model, tmp_path):
    with pytest.raises(InputError, match="has a column of items"):
        model.forget(file_of(tmp_path, "sku\n3\n"))


def test_a_header_alone_blocks_and_forgets_nothing_but_cannot_allow(model, tmp_path):
    assert listed(model, block=file_of(tmp_path, "sku,stock\n")) == set(model.item_ids)
    with pytest.raises(InputError, match="nothing would be allowed"):
        listed(model, allow=file_of(tmp_path, "sku,stock\n"))
    assert not model.forget(file_of(tmp_path, "customer_id\n")).provenance.forgotten


def test_a_path_in_a_string_is_not_taken_for_an_id(model, tmp_path):
    with pytest.raises(InputError, match=r"pathlib\.Path"):
        listed(model, block=str(file_of(tmp_path, "i5\n")))


def test_read_ids(tmp_path):
    assert read_ids(file_of(tmp_path, "a, b\n\nc\n")) == ["a, b", "c"]
    assert read_ids(file_of(tmp_path, "day,customer_id\n1,007\n")) == ["007"]
    assert read_ids(file_of(tmp_path, "# Source: shop\nsku,stock\na,0\n")) == ["a"]
    with pytest.raises(ValueError, match="2 rows, but its column of items is blank"):
        read_ids(file_of(tmp_path, "sku,stock\n,0\n,0\n"))


@pytest.mark.parametrize("words_too", [False, True])
def test_no_id_runs_as_a_formula_and_each_comes_back(tmp_path, words_too):
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C calc'!A0", "'=1", '=A("b,c")']
    harmless = ["-5", "+4412345", "-Ab_c", "'tis"]
    frame = pd.DataFrame({"user": "u", "item": formulas + harmless})
    write_csv(frame, text := io.StringIO(), spreadsheet_safe=words_too)
    cells = pd.read_csv(io.StringIO(text.getvalue()), dtype=str)["item"].tolist()
    if words_too:
        harmless[2] = "'-Ab_c"
    assert cells == [f"'{each}" for each in formulas] + harmless
    write_csv(frame, path := Path(tmp_path, "out.csv"), spreadsheet_safe=words_too)
    assert set(read_interactions(path).item_ids) == set(frame["item"])
    write_csv(frame[["item"]], path, spreadsheet_safe=words_too)
    assert read_ids(path) == frame["item"].tolist()


def test_a_stock_file_allows_only_what_is_in_stock(model, tmp_path):
    a, b, c = model.item_ids[:3]
    text = f"sku,in_stock\n{a},yes\n{b},no\n{c},\n"
    assert listed(model, allow=file_of(tmp_path, text)) == {a, c}
    frame = pd.DataFrame({"sku": [a, b], "available": [False, True]})
    assert listed(model, allow=frame) == {b}
    with pytest.raises(InputError, match="'soon' under 'in_stock'"):
        listed(model, allow=file_of(tmp_path, text.replace("no", "soon")))


@pytest.mark.parametrize("is_file", [False, True])
def test_a_users_own_stock_allows_only_what_is_in_stock(model, tmp_path, is_file):
    (a, b), users = model.item_ids[:2], model.user_ids[:3].tolist()
    table = pd.DataFrame({"user": users[:1] + users[:2], "sku": [a, b, a]})
    table["in_stock"] = ["yes", "no", "no"]
    if is_file:
        table = file_of(tmp_path, table.to_csv(index=False))
    lists = model.recommend(users, k=3, exclude_seen=False, allow=table)
    assert lists[lists["user"] != users[2]]["item"].tolist() == [a]
    assert (lists["user"] == users[2]).sum() == 3
    lists = model.recommend(users[0], k=200, exclude_seen=False, block=table)
    assert not {a, b} & set(lists["item"])

"""What spreadsheets, databases, polars and Spark write."""

import datetime
import io
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from tests.data.helpers import pairs_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions

pytestmark = pytest.mark.filterwarnings("error")

DAY = datetime.datetime(1970, 1, 2)
ORDERS = pd.DataFrame({"customer": [7, 12], "sku": ["007", 'a, "b"'], "date": DAY})
PAIRS = [("7", "007"), ("12", 'a, "b"')]


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="xlsxwriter") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
    return content.getvalue()


def test_a_workbook(write):
    data = read_interactions(write(workbook(Orders=ORDERS, Empty=pd.DataFrame())))
    assert (pairs_of(data), data.time.tolist()) == (PAIRS, [86_400] * 2)
    years = workbook(Y2023=ORDERS[:1], Y2024=ORDERS[1:], Notes=pd.DataFrame(["Hi"]))
    with pytest.warns(UserWarning, match=r"\['Notes'\] was not read"):
        assert pairs_of(read_interactions(write(years))) == PAIRS
    with pytest.raises(InputError, match="Test, Train"):
        read_interactions(write(workbook(Train=ORDERS, Test=ORDERS)))


def test_categories_as_polars_exports_them():
    names = pa.array(["tea", "jam"], pa.string_view())
    items = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), names)
    data = read_interactions(pa.table({"user": [1, 2], "item": items}))
    assert pairs_of(data) == [(1, "jam"), (2, "tea")]


def test_decimal_ids():
    users, items = (
        pa.array(map(Decimal, ids), pa.decimal128(38, 10))
        for ids in ([0, 5], [10**22, 0])
    )
    data = read_interactions(pa.table({"user": users, "item": items}))
    assert pairs_of(data) == [(0, str(10**22)), (5, "0")]


@pytest.mark.parametrize("form", ["csv", "parquet", "json"])
def test_partition_folders_are_columns(write, tmp_path, form):
    for user, items in {"007": ["a", "b"], "x%2Fy": ["a"]}.items():
        frame = pd.DataFrame({"item": items})
        content = {
            "csv": frame.to_csv(index=False),
            "parquet": frame.to_parquet(),
            "json": frame.to_json(orient="records", lines=True),
        }
        write(content[form], f"user={user}/part-0.{form}")
    assert pairs_of(read_interactions(tmp_path)) == [
        ("007", "a"),
        ("007", "b"),
        ("x/y", "a"),
    ]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
    ],
)
def test_tables_that_keep_deleted_files_are_refused(write, tmp_path, log, name):
    write(ORDERS.to_parquet(), "part-0.parquet")
    write("{}", log)
    with pytest.raises(InputError, match=name):
        read_interactions(tmp_path)


def test_quotes_escaped_with_a_backslash(write):
    cells = {
        r'"12\" vinyl, red"': '12" vinyl, red',
        r'"\"Heroes\""': '"Heroes"',
        r'"C:\\"': "C:\\",
        r"a\b": r"a\b",
    }
    rows = "".join(f"{cell},{n}\n" for n, cell in enumerate(cells))
    data = read_interactions(write("item,user\n" + rows))
    assert [item for _, item in pairs_of(data)] == list(cells.values())


def test_escaped_quotes_and_line_breaks_across_blocks(write, small_blocks):
    rows = "".join(f'{n},"a \\"must\\" see\n5, stars",x\n' for n in range(30))
    data = read_interactions(write("user,review,item\n" + rows))
    assert pairs_of(data) == [(str(n), "x") for n in range(30)]


def test_nested_json(write):
    path = write('{"user": {"id": 1}, "context": {"productId": "a"}}\n')
    assert pairs_of(read_interactions(path)) == [("1", "a")]

"""Damaged files and odd columns end in a result or an ``InputError``."""

import io
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.data.helpers import pairs_of, zipped
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions, read_ranked_lists, read_titles

ROWS = "user,item\na,x\nb,y\n"


def parquet(*columns):
    names, arrays = zip(
        ("user", ["ann", "bob"]), ("item", [1, 2]), *columns, strict=True
    )
    buffer = io.BytesIO()
    table = pa.Table.from_arrays([pa.array(array) for array in arrays], names)
    pyarrow.parquet.write_table(table, buffer, compression="none", store_schema=False)
    return buffer.getvalue()


def stored(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("clicks.csv", content)
    return buffer.getvalue()


def of_version(archive, version):
    at = archive.index(b"PK\x01\x02") + 6
    return archive[:at] + bytes([version]) + archive[at + 1 :]


DAMAGED = {
    "zip that lost bytes": stored(ROWS).replace(b"a,x\n", b""),
    "zip of an unknown version": of_version(stored(ROWS), 99),
    "zip with a garbled name": zipped({"é.csv": ROWS}).replace(b"\xa9.csv", b"x.csv"),
    "Parquet with a garbled name": parquet().replace(b"user", b"us\xffr"),
    "Parquet with a garbled id": parquet().replace(b"ann", b"a\xffn"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_damage_is_named(write, case):
    with pytest.raises(InputError, match=r"data\.csv.* is damaged"):
        read_interactions(write(DAMAGED[case]))


def test_parquet_columns_of_one_name(write):
    path = write(parquet(("rating", [1, 5]), ("rating", [5, 1])))
    assert pairs_of(read_interactions(path)) == [("ann", 1), ("bob", 2)]
    with pytest.raises(InputError, match="several columns called 'rating'"):
        read_interactions(path, rating_column=4)


@pytest.mark.parametrize(
    "values",
    [pa.array([[1], [2]]), pa.array([b"\xff", b"a"]), pa.array([{"a": 1}] * 2)],
    ids=lambda values: str(values.type),
)
def test_columns_of_an_unsuitable_type(write, values):
    path = write(parquet(("score", values), ("time", values), ("title", values)))
    with pytest.warns(UserWarning, match="Times are not used"):
        assert read_interactions(path).time is None
    with pytest.raises(InputError, match=r"row 1: the time .* cannot be read"):
        read_interactions(path, time_column="time")
    with pytest.raises(InputError, match=r"row 1: the score .* is not a number"):
        read_ranked_lists(path)
    if not pa.types.is_list(values.type):
        with pytest.raises(InputError, match="the column 'title' holds"):
            read_titles(path)

    empty = write(parquet(("score", pa.nulls(2, values.type))))
    assert read_ranked_lists(empty)["score"].isna().tolist() == [True, True]
    no_rows = pa.table({"user": ["", ""], "item": [1, 2], "score": values})
    with pytest.raises(InputError, match="No usable rows"):
        read_ranked_lists(no_rows)


def test_a_value_that_python_cannot_show():
    far = pa.array([2**62], pa.timestamp("ms"))
    with pytest.raises(InputError, match=r"the score .* is not a number"):
        read_ranked_lists(pa.table({"user": [1], "item": [2], "score": far}))
    assert read_titles(pa.table({"item": [2], "title": far})).index.tolist() == [2]


@pytest.mark.parametrize("format", ["%Q", "%Q%f", "%Y%Y%f"])
def test_a_faulty_time_format(write, format):
    with pytest.raises(InputError, match=f"check '{format}' in 'time_format'"):
        read_interactions(write("user,item,date\na,x,2024\n"), time_format=format)


def test_half_a_character_from_a_lenient_codec(write):
    with pytest.raises(InputError, match="not valid utf-7"):
        read_interactions(write("user,item\n+2AA-,x\n"), encoding="utf-7")


def test_any_column_of_lists_can_be_asked_for(write):
    places = read_interactions(write("7 a b\n"), format="lists", item_column=3)
    assert pairs_of(places) == [("7", 1), ("7", 2)]

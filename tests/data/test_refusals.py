"""Bad files and the stated limits."""

import gzip

import pandas as pd
import pytest

from tests.data.helpers import zipped
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.read import files

ROWS = "user,item\n" + "".join(f"{n},{n * n}\n" for n in range(500))
PARQUET = pd.DataFrame({"user": [1, 2], "item": [3, 4]}).to_parquet()

BAD_FILES = {
    "It is empty": "",
    "only a header": "user,item\n",
    "empty item, first at line 2": "user,item\n1,\n",
    "only one column": "1\n2\n",
    "line 3: a quote is not closed": 'user,item\n1,a\n2,"b\n3,c\n',
    "line 2: a quote is not closed": 'user,item\n1,"a\n2,b\n3,"c\n',
    "header has 2 cells, but most rows have 3": "user,item\n1,2,3\n4,5,6\n",
    "limit is 10,000": "user,item" + ",x" * 10_000,
    "zero byte": b"\x89PNG\r\n\x1a\n\0\0",
    "web page": "<!DOCTYPE html>\n<p>Not found</p>",
    "git lfs pull": "version https://git-lfs.github.com/spec/v1\nsize 5\n",
    "mmread": "%%MatrixMarket matrix\n2 2 1\n1 1 1\n",
    "line 2: bad JSON": '{"user": 1, "item": 2}\n{"user": 1,\n',
    "line 3: bad JSON .not an object": '{"user": 1, "item": 2}\n\nnull\n',
    "line 1: bad JSON": '{"user": 1, "item": 2}{"user": 1, "item": 3}\n',
    "not one whole JSON array": '[{"user": 1, "item": 2}, {"user"',
    "over 100 deep": '{"user": 1, "item": 2, "x": ' + "[" * 99_999 + "]" * 99_999 + "}",
    "one text or number": '{"user": 1, "items": [2, 3]}\n',
    "save the sheet as CSV": zipped({"[Content_Types].xml": ""}),
    r"different files \(a.csv, b.csv\)": zipped({"a.csv": ROWS, "b.csv": ROWS}),
    "tar archive": gzip.compress(bytes(257) + b"ustar" + bytes(250)),
    "cut short .Compressed": gzip.compress(ROWS.encode())[:-99],
    "cut short .File is not a zip": zipped({"a.csv": ROWS})[:-99],
    "cut short .Parquet": PARQUET[:-9],
    "unpack or save a Parquet": gzip.compress(PARQUET),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_the_message_names_the_cause(write, message):
    with pytest.raises(InputError, match=message):
        read_interactions(write(BAD_FILES[message]))


@pytest.mark.parametrize(
    ("source", "message"),
    [("no such.csv", "no file"), ([], "empty"), ([(1, 2)], "DataFrame"), (7, "'int'")],
)
def test_bad_sources(source, message):
    with pytest.raises(InputError, match=message):
        read_interactions(source)


def test_line_length_limit(write):
    path = write("user,item\n1,2\n3," + "x" * 2 * files.MAX_LINE_LENGTH)
    with pytest.raises(InputError, match="line 3: longer than the limit of 16,777,216"):
        read_interactions(path)


@pytest.mark.parametrize("pack", [gzip.compress, lambda raw: zipped({"a.csv": raw})])
def test_decompression_limit(write, monkeypatch, pack):
    monkeypatch.setattr(files, "ALWAYS_ALLOWED_BYTES", 1_000)
    assert read_interactions(write(pack((ROWS + "1,4\n").encode()))).num_edges == 501
    with pytest.raises(InputError, match="over 200 times its size"):
        read_interactions(write(pack(b"1,1\n" * 500_000)))

"""One table, saved in many ways, gives one result."""

import bz2
import gzip
import lzma
import os
import warnings

import pyarrow as pa
import pytest

from tests.data.helpers import pairs_of, zipped
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "user,item,rating\n"
BODY = "1,café,4.5\n1,tea,3\n2,tea,5\n10,café,1\n2,milk,2\n"
CLEAN = HEADER + BODY
PAIRS = [("1", "café"), ("1", "tea"), ("2", "milk"), ("2", "tea"), ("10", "café")]
QUOTED = '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1]

FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": " " + CLEAN.replace(",", "   ").replace("\n", " \n  "),
    "bars": CLEAN.replace(",", "|"),
    "colons": BODY.replace(",", "::"),
    "no header": BODY,
    "no header, spaces": BODY.replace(",", " "),
    "no header, decimal commas": BODY.replace(",", " ").replace(".", ","),
    "quotes": QUOTED,
    "space after comma": CLEAN.replace(",", ", "),
    "space before quote": QUOTED.replace(",", ", "),
    "trailing comma": CLEAN.replace("\n", ",\n"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big end": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN[:-1],
    "title": "User and item report, May 2024\n\n" + CLEAN,
    "title with names": "Customer,Product\n" + CLEAN,
    "title, no header": "Export of May 2024\n" + BODY,
    "remarks": "sep=,\n# exported today\n" + CLEAN,
    "header in a remark": ("# " + CLEAN).replace(",", " "),
    "blank rows": "\n" + CLEAN.replace("3\n", "3\n\n  \n,,\n") + "\n\n",
    "joined files": CLEAN + "\ufeff" + CLEAN,
    "thrice": HEADER + BODY * 3,
    "recbole": ("user_id:token,item_id:token,rating:float\n" + BODY).replace(",", "\t"),
    "names as words": "Customer ID , Product-Id,Stars\n" + BODY,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"a.csv": CLEAN, "__MACOSX/._a.csv": "\0", "README.txt": "Hi"}),
    "zip of parts": zipped({"part-1.csv": CLEAN[:28], "part-2.csv": CLEAN}),
    "movielens zip": zipped({"ml/ratings.csv": CLEAN, "ml/movies.csv": "id,title"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_clean_result(write, form):
    assert pairs_of(read_interactions(write(FORMS[form]))) == PAIRS


def test_latin_1_is_read_and_named(write):
    with pytest.warns(UserWarning, match="Latin-1.*'encoding'"):
        assert pairs_of(read_interactions(write(CLEAN.encode("latin-1")))) == PAIRS


def test_lines_in_two_encodings_are_refused(write):
    path = write(CLEAN.encode() + BODY.encode("latin-1"))
    with pytest.raises(
        InputError, match=r"line 2: UTF-8, unlike other lines.*'encoding'"
    ):
        read_interactions(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_may_show_late_but_not_change(write, small_blocks, encoding):
    top = "user,item\n1,tea\n" + "2,jam\n" * 30 + "3,thé €\n" + "2,jam\n" * 30
    with warnings.catch_warnings(action="ignore"):  # Of Latin-1.
        assert "thé €" in read_interactions(write(top.encode(encoding))).item_ids
    other = "cp1252" if encoding == "utf-8" else "utf-8"
    with pytest.raises(InputError, match=r"line 64: .*'encoding'"):
        read_interactions(write(top.encode(encoding) + "4,thé\n".encode(other)))


@pytest.mark.parametrize("form", ["clean", "xz"])
def test_a_wrong_extension(write, form):
    for content in FORMS[form], zipped({"data.csv.gz": FORMS[form]}):
        assert pairs_of(read_interactions(write(content, "data.csv.gz"))) == PAIRS


def test_text_that_starts_as_bzip2_does(write):
    assert pairs_of(read_interactions(write("BZhang,7\n"))) == [("BZhang", "7")]


@pytest.mark.parametrize("form", ["gzip", "bzip2", "xz", "zstd"])
def test_damaged_compression(write, form):
    packed = FORMS[form]
    for content in packed[:-12], packed[:6] + b"\xff" * len(packed):
        with pytest.raises(InputError, match="damaged or cut short"):
            read_interactions(write(content))


def test_a_named_encoding(write):
    path = write("user,item\n太郎,寿司\n".encode("shift_jis"))
    assert pairs_of(read_interactions(path, encoding="shift_jis")) == [("太郎", "寿司")]
    for encoding in "utf-8", "klingon":
        with pytest.raises(InputError, match="'encoding'"):
            read_interactions(path, encoding=encoding)


def test_a_pipe():
    reader, writer = os.pipe()
    with open(writer, "wb") as file:
        file.write(gzip.compress(CLEAN.encode()))
    with open(reader):
        assert pairs_of(read_interactions(f"/dev/fd/{reader}")) == PAIRS


def test_parts_with_a_header_each(write, tmp_path):
    parts = [
        write("user,item\n1,café\n1,tea\n", "part-1.csv"),
        write("item;user\ntea;2\nmilk;2\ncafé;10\n", "part-2.csv"),
    ]
    write("", "_SUCCESS")
    assert pairs_of(read_interactions(parts)) == PAIRS
    assert pairs_of(read_interactions(tmp_path)) == PAIRS


def test_parts_without_a_header_follow_the_first(write):
    parts = [write("item,user\n7,1\n", "xaa"), write("8,2\n9,2\n", "xab")]
    assert pairs_of(read_interactions(parts)) == [("1", "7"), ("2", "8"), ("2", "9")]


@pytest.mark.parametrize("separator", ",\t")
def test_cells_with_line_breaks_across_blocks(write, small_blocks, separator):
    rows = "".join(f'{n}|"so\n""wow""\n1,2,3\n"|i{n % 3}\n' for n in range(30))
    path = write(f"user|review|item\n{rows}|x|i1\n".replace("|", separator))
    with pytest.warns(UserWarning, match="empty user, first at line 122"):
        data = read_interactions(path)
    assert pairs_of(data) == [(str(n), f"i{n % 3}") for n in range(30)]


@pytest.mark.parametrize("item", ['"Weird" Al', '"Heroes', '12" single'])
def test_quotes_in_tab_separated_text_stay(write, item):
    path = write(f"user\titem\na\t{item}\nb\tx\nc\t{item}\n")
    assert pairs_of(read_interactions(path)) == [("a", item), ("b", "x"), ("c", item)]


@pytest.mark.parametrize(
    "content",
    [
        '{"user": 1, "item": "a"}\n\n{"item": 12345678901234567890123, "user": "x"}\n',
        '// Hi\n{"user":"1","item":"a"}\n{"user":"x","item":12345678901234567890123}',
        '{"user":1,"item":"a","n":NaN}\n{"user":"x","item":12345678901234567890123}',
        '# Hi\n[{"user": 1, "item": "a", "n": ["],\\""]},\n'
        ' {"user": "x", "item": 12345678901234567890123}]',
    ],
)
def test_json_with_mixed_types_keeps_every_digit(write, content):
    expected = [("1", "a"), ("x", "12345678901234567890123")]
    assert pairs_of(read_interactions(write(content))) == expected

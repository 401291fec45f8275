"""Ranked lists, titles and CSV output."""

import io

import numpy as np
import pandas as pd
import pytest

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_ranked_lists, read_titles, write_csv

pytestmark = pytest.mark.filterwarnings("error")


def test_ranked_lists_keep_their_rows(write):
    path = write("score,item_id,user_id,rank\n0.5,007,b,1\n-inf,7,a,1\n,007,b,2\n")
    expected = {
        "user": pd.Categorical(["b", "a", "b"]),
        "item": pd.Categorical(["007", "7", "007"], ["7", "007"]),
        "rank": [1.0, 1.0, 2.0],
        "score": [0.5, -np.inf, np.nan],
    }
    pd.testing.assert_frame_equal(read_ranked_lists(path), pd.DataFrame(expected))


def test_a_place_in_a_list_is_a_rank(write):
    lists = read_ranked_lists(write("0 9 8 7\n1 8\n"))
    assert lists.item.tolist() == ["9", "8", "7", "8"]
    assert lists["rank"].tolist() == [1, 2, 3, 1]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["1,5,1\n1,6,2\n"], "tell a rank from a score"),
        (["user,item,rank\n1,5,first\n"], "line 2: the rank 'first'"),
        (["user,item,rank\n1,5,1\n", "user,item,score\n2,5,1\n"], "same columns"),
    ],
)
def test_unusable_ranked_lists(write, contents, message):
    with pytest.raises(InputError, match=message):
        read_ranked_lists([write(text, str(n)) for n, text in enumerate(contents)])


@pytest.mark.parametrize(
    "content",
    [
        'movieId,title,genres\n1,"Fox, The (1995)",A|B\n2,Owl: II,C\n1,Again,C\n',
        "1::Fox, The (1995)::A|B|C|D\n2::Owl: II::C|D|E|F\n",
        "1|Fox, The (1995)|01-Jan-1995||http://x/?a,b|0|1\n2|Owl: II|||http://x|1|0\n",
        "name\tartist_id\tid\nFox, The (1995)\t9\t1\nOwl: II\t9\t2\n\t9\t3\n",
    ],
)
def test_titles(write, content):
    titles = read_titles(write(content))
    assert titles.to_dict() == {"1": "Fox, The (1995)", "2": "Owl: II"}


def test_titles_need_their_columns(write):
    with pytest.raises(InputError, match="a column 'title'"):
        read_titles(write("movieId,imdbId,tmdbId\n1,2,3\n"))


def test_titles_in_a_guessed_encoding_come_with_a_warning(write):
    path = write("item,title\n1,Café\n".encode("latin-1"))
    with pytest.warns(UserWarning, match="Latin-1"):
        assert read_titles(path).tolist() == ["Café"]
    assert read_titles(path, encoding="latin-1").tolist() == ["Café"]


def test_csv_quotes_only_where_needed(tmp_path):
    frame = pd.DataFrame(
        {
            "user": pd.Categorical(["007", "-5"]),
            "item": ['a,"b"', None],
            "rank": [1, 2],
            "score": np.array([-0.1, np.nan], dtype=np.float32),
        }
    )
    rows = '007,"a,""b""",1,-0.1\n-5,,2,\n'
    write_csv(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "user,item,rank,score\n" + rows
    write_csv(frame, binary := io.BytesIO(), header=False)
    assert binary.getvalue() == rows.encode()

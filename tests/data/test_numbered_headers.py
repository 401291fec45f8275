"""A header such as pandas' ``0,1,2`` is never taken for data in silence."""

import pandas as pd
import pytest

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions, read_ranked_lists, read_titles

pytestmark = pytest.mark.filterwarnings("error")

NUMBERS = pd.DataFrame([(n % 7, n % 23, n % 5 + 1) for n in range(60)])
WORDS = "id" + NUMBERS[[0, 1]].astype(str)
TIMES = NUMBERS.join(pd.Series(10**9 + NUMBERS.index, name=3))
EVENTS = NUMBERS[[0, 1]].join(pd.Series("view", NUMBERS.index, name=2))


def read(path, **options):
    return set(pairs_of(read_interactions(path, **options)))


def pairs_in(frame):
    return {(str(row[0]), str(row[1])) for row in frame.to_numpy()}


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("title", ["", "Export\n"])
@pytest.mark.parametrize("frame", [WORDS, TIMES], ids=["words", "times"])
def test_numbers_that_cannot_be_data(write, frame, title, separator):
    content = title + frame.to_csv(index=False, sep=separator)
    assert read(write(content)) == pairs_in(frame)


@pytest.mark.parametrize("labels", ['"V1","V2"', "_c0,_c1", "column_1,column_2"])
@pytest.mark.parametrize("frame", [WORDS, NUMBERS[[0, 1]]], ids=["words", "numbers"])
def test_other_programs_labels(write, frame, labels):
    path = write(f"{labels}\n{frame.to_csv(index=False, header=False)}")
    assert read(path) == pairs_in(frame)


def test_labels_still_serve_as_names(write):
    path = write(WORDS.to_csv(index=False, header=["V1", "V2"]))
    assert read(path, user_column="V2", item_column="V1") == pairs_in(WORDS[[1, 0]])


@pytest.mark.parametrize("width", [2, 3])
def test_numbers_that_can_be_data_earn_a_warning(write, width):
    frame = NUMBERS.iloc[:, :width] + 1
    path = write(frame.to_csv(index=False))
    with pytest.warns(UserWarning, match=r"0, 1.*header=True.*header=False"):
        assert read(path) == pairs_in(frame) | {("0", "1")}
    with pytest.warns(UserWarning, match="header=True"):
        assert len(read_ranked_lists(write("0,1\n5,7\n", "lists.csv"))) == 2
    assert read(path, header=False) == pairs_in(frame) | {("0", "1")}
    assert read(path, header=True) == pairs_in(frame)


@pytest.mark.parametrize("frame", [TIMES, EVENTS], ids=["times", "events"])
def test_appended_labels_go_and_the_pair_0_1_stays(write, frame):
    assert ("0", "1") not in pairs_in(frame)
    last = ",".join(map(str, [0, 1, *frame.iloc[0, 2:]]))
    twice = read_interactions(write(frame.to_csv(index=False) * 2 + last))
    assert set(pairs_of(twice)) == pairs_in(frame) | {("0", "1")}
    assert skips_of(twice) == [("the header again", 1, "line 62")]


@pytest.mark.parametrize("rows", [3, 60])
def test_an_index_may_hold_ids_so_it_needs_the_flags(write, rows):
    path = write(NUMBERS[:rows].to_csv())
    with pytest.raises(InputError, match="'user_column'"):
        read(path)
    assert read(path, user_column="2", item_column="3") == pairs_in(NUMBERS[:rows])


def test_lists_earn_the_warning_only_if_they_form_a_grid(write):
    grid = write("0,1,2\n7,5,6\n8,6,5\n")
    with pytest.warns(UserWarning, match="header=True"):
        assert len(read(grid, format="lists")) == 6
    assert len(read(grid, format="lists", header=True)) == 4
    assert len(read(write("0 1 2 3\n1 5\n2 5 6\n"))) == 6


def test_titles(write):
    frame = pd.DataFrame([(5, "Tea"), (6, "Jam")])
    titles = read_titles(write(frame.to_csv(index=False)))
    assert titles.to_dict() == {"5": "Tea", "6": "Jam"}
    with pytest.raises(InputError, match="needs a column 'item'"):
        read_titles(write(frame.to_csv()))

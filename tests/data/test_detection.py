"""Formats and columns are found, or else the message names the flag."""

import pytest

from tests.data.helpers import pairs_of, skips_of
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions

pytestmark = pytest.mark.filterwarnings("error")

PAIRS = sorted({(n % 7 + 1, n * 5 % 23 + 200) for n in range(60)})


def table(line, header=""):
    return header + "".join(
        line.format(n=n, user=user, item=item, rating=n % 5 + 1) + "\n"
        for n, (user, item) in enumerate(PAIRS)
    )


def read(path, **options):
    return [(int(u), int(i)) for u, i in pairs_of(read_interactions(path, **options))]


@pytest.mark.parametrize(
    "content",
    [
        table("{user} {item}"),
        table("{user} {item} {rating}"),
        table("{user}\t{item}\t{rating}\t881250949"),
        table("{user}::{item}::{rating}::978300760"),
        table("{user},{item},click,2024-05-01 10:00"),
        table("{user}\t{item}", "# Directed graph\n# Nodes: 30\n"),
        table("{n},{item},x,{user}", ",movieId,note,userId\n"),
        table("1433221332117,{user},view,{item}", "timestamp,visitorid,event,itemid\n"),
        table("s{n},{user},Al,{item},T", "session_id,user_id,user,item_id,title\n"),
        table("{item},{user}", "gadget,customer\n"),
    ],
    ids=lambda content: content[:30],
)
def test_tables(write, content):
    assert read(write(content)) == PAIRS


@pytest.mark.parametrize(
    ("content", "options", "flag"),
    [
        (table("{n},{user},{item}"), (2, 3), "'user_column' and 'item_column'"),
        (table("2024-05-01,{user},{item}"), (2, 3), "'user_column' and 'item_column'"),
        (table("{user},{rating},{item}"), (1, "3"), "'item_column'"),
        (table("{user},{item}", "who,what\n"), ("who", "What"), "1: 'who', 2: 'what'"),
        (
            table("0,{user},{item}", "user_id,customer_id,item\n"),
            ("customer_id", None),
            "'user_id' or 'customer_id'.*'user_column'",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_unclear_columns_need_their_flags(write, content, options, flag):
    with pytest.raises(InputError, match=flag):
        read(write(content))
    assert read(write(content), user_column=options[0], item_column=options[1]) == PAIRS


@pytest.mark.parametrize("column", ["nobody", 0, 3, "item"])
def test_a_wrong_column(write, column):
    with pytest.raises(InputError, match="'user_column'"):
        read(write("user,item\n1,2\n"), user_column=column, item_column=2)


def test_header_can_be_stated(write):
    path = write("who,what\nann,tea\n")
    named = read_interactions(path, header=True, user_column=1, item_column=2)
    assert pairs_of(named) == [("ann", "tea")]
    assert read_interactions(write("user,item\nann,tea\n"), header=False).num_edges == 2


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("copies", [1, 3])
def test_lists(write, separator, copies):
    lines = "0 5 6 7 8 9 \n1\n\n2 5\n3 \n".replace(" ", separator) * copies
    data = read_interactions(write(lines))
    assert pairs_of(data) == [("0", item) for item in "56789"] + [("2", "5")]
    assert skips_of(data) == [("a user with no items", 2 * copies, "line 2")]


def test_counted_lists_number_their_users(write, small_blocks):
    expected = [(u, i) for u in range(40) for i in range(100, 100 + u % 3)]
    lines = ["0", "1 100", "2 100 101"] * 13 + ["0"]
    assert read(write("\n".join(lines))) == expected
    with pytest.raises(InputError, match=r"line 41: starts with '5' but holds 1"):
        read(write("\n".join([*lines, "5 100"])))


@pytest.mark.parametrize(
    ("content", "readings"),
    [
        ("5 1 2\n1 2 3\n", {"table": 2, "lists": 4}),
        ("2 7 8\n3 7 8 9\n", {"lists": 5, "counted-lists": 5}),
    ],
)
def test_two_plausible_formats_need_the_flag(write, content, readings):
    flags = " or ".join(f"format={format!r}" for format in readings)
    with pytest.raises(InputError, match=flags):
        read(write(content))
    for format, size in readings.items():
        assert len(read(write(content), format=format)) == size


def test_lists_that_start_like_a_table_are_not_cut(write, small_blocks):
    lines = "".join(f"{user} 1\n" for user in range(50)) + "50 1 2 3\n"
    with pytest.raises(InputError, match=r"line 51.*format='lists'"):
        read(write(lines))


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("gowalla/train.txt", (29_858, 40_981, 810_128)),
        ("gowalla/test.txt", (29_858, 38_546, 217_242)),
        ("loseit/train1.txt", (5_334, 47_386, 184_692)),
        ("loseit/test1.txt", (5_191, 22_827, 46_174)),
        ("ml-latest-small/ratings.csv", (610, 9_724, 100_836)),
        ("citeulike-a/users.dat", (5_551, 16_980, 204_986)),
        ("filmtrust/ratings.txt", (1_508, 2_071, 35_494)),
    ],
)
def test_real_files_need_no_flag(real_data, name, counts):
    data = read_interactions(real_data / name)
    assert (data.num_users, data.num_items, data.num_edges) == counts

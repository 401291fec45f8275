import warnings

import pytest

from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.cli.app import cagcn as group
from torch_geometric_cagcn.cli.flags import with_flags


def shown(message, *args):
    with group.commands["train"].make_context("train", ["log.csv", "--out=o", *args]):
        return with_flags(message)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("'k' must be 1 (got 'k')", "-k must be 1 (got 'k')"),
        ("pass 'test' too, or 'test_size'", "pass --test too, or --test-size"),
        ("the file's rows lack 'events'", "the file's rows lack --event"),
        ("'user_column' and 'L' agree", "--user-column and -L agree"),
        ("Pass 'val' or 'edge_type'", "Pass --val or 'edge_type'"),
        ("pass format='lists', or blend=0.", "pass --format lists, or --blend 0."),
        ("pass header=False or resume=True", "pass --no-header or --resume"),
    ],
)
def test_an_argument_becomes_its_flag(message, expected):
    assert shown(message) == expected


@pytest.mark.parametrize(
    "message",
    [
        "does not know the user 'seed'",
        "there is no column 'user_column'",
        "its ids look like ['k', 'L']",
        "it found 'who', 'split' and 'seed'",
        "line 3: 'test' is not a number",
        "in \"it's 'k' here\" or 'data/seed=1/part.csv'",
        "an argument of another command, 'margin'",
    ],
)
def test_the_users_own_text_stays(message):
    assert shown(message) == message


def test_a_file_that_has_the_name_of_an_argument():
    message = "'test', line 3: bad; pass 'test' again"
    assert shown(message, "--val=test") == "'test', line 3: bad; pass --test again"


def test_warnings_show_flags(cagcn, log, tmp_path, monkeypatch):
    def fit(*_, **__):
        texts.append(warnings.formatwarning("lower 'embedding_dim'", Warning, "", 0))
        raise KeyboardInterrupt

    texts = []
    monkeypatch.setattr(Recommender, "fit", fit)
    cagcn("train", log, "--out", tmp_path / "out")
    assert texts == ["Warning: lower --embedding-dim\n"]

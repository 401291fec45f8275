import re
from pathlib import Path

import pytest

from torch_geometric_cagcn.apps.cli.app import cagcn as group
from torch_geometric_cagcn.apps.cli.messages import flags_of
from torch_geometric_cagcn.apps.cli.train import train
from torch_geometric_cagcn.arguments import argument, argument_with, shown_as
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.errors import InputError


@pytest.mark.parametrize(
    ("mention", "in_python", "in_command"),
    [
        (lambda: argument("k"), "'k'", "-k"),
        (lambda: argument("test_size"), "'test_size'", "--test-size"),
        (lambda: argument("events"), "'events'", "--event"),
        (lambda: argument("margin"), "'margin'", "'margin'"),  # Another command's.
        (lambda: argument_with("format", "lists"), "format='lists'", "--format lists"),
        (lambda: argument_with("blend", 0), "blend=0", "--blend 0"),
        (lambda: argument_with("header", False), "header=False", "--no-header"),
        (lambda: argument_with("resume", True), "resume=True", "--resume"),
    ],
)
def test_an_argument_becomes_its_flag(mention, in_python, in_command):
    with shown_as(flags_of(group.commands["train"])):
        assert mention() == in_command
    assert mention() == in_python


@pytest.mark.parametrize("name", ["k_core", "pass 'k_core'", "header=False"])
def test_a_file_that_is_named_like_an_argument(cagcn, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_text("user,item\na,x\nb,y\n")
    status, _, shown = cagcn("inspect", name, "--min-rating", 3)
    assert status == 2 and name in shown
    assert "for --min-rating; pass --rating-column" in shown
    with pytest.raises(InputError, match="for 'min_rating'; pass 'rating_column'"):
        read_interactions(name, min_rating=3)


def test_warnings_show_flags(cagcn, tmp_path):
    (tmp_path / "log.csv").write_text("user,item,rating\na,x,-99\nb,y,4\nb,x,5\n")
    with pytest.warns(UserWarning, match="off the scale.*pass --rating-range"):
        cagcn("train", tmp_path / "log.csv", "--preset=ease", "--out", tmp_path / "out")


def test_help_fits_a_screen_and_help_all_has_every_flag(cagcn):
    short, whole = (cagcn("train", flag)[1] for flag in ("--help", "--help-all"))
    assert len(short.splitlines()) <= 36 and "--epochs" not in short
    for option in train.params[1:]:
        assert len(re.findall(rf"^  {option.opts[0]} ", whole, re.MULTILINE)) == 1

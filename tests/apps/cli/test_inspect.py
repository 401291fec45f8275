import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from torch_geometric_cagcn.apps.cli import main
from torch_geometric_cagcn.apps.cli.inspect import inspect


@pytest.fixture
def ratings(tmp_path):
    path = tmp_path / "ratings.csv"
    path.write_text("movieId,userId,rating\na,1,5\nb,1,2\n,2,4\na,2,4\na,2,4\n")
    return str(path)


def test_the_account_for_people(ratings):
    result = CliRunner().invoke(inspect, [ratings])
    for expected in [
        "table, separated by commas",
        "user = userId, item = movieId, rating = rating",
        "1 with an empty item, first at line 4",
        "3 distinct pairs",
        "min 1, median 1.5, mean 1.5, max 2",
        "is a like",
    ]:
        assert expected in result.stdout


@pytest.mark.parametrize(
    ("flags", "counts"),
    [
        ([], [2, 2, 3]),
        (["--min-rating", "4"], [2, 1, 2]),
        (["--user-column", "3", "--item-column", "userId", "--header"], [3, 2, 3]),
    ],
)
def test_json(ratings, flags, counts):
    result = CliRunner().invoke(inspect, [ratings, ratings, "--json", *flags])
    facts = json.loads(result.stdout)
    assert [facts["users"], facts["items"], facts["interactions"]] == counts
    assert len(facts["sources"]) == 2


def test_bad_input_exits_with_status_2(ratings, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", ratings, "--k-core", "5"])
    output = capsys.readouterr()
    assert (output.out, "lower --k-core" in output.err) == ("", True)


def test_torch_is_not_imported(ratings):
    command = [sys.executable, "-X", "importtime", "-m", "torch_geometric_cagcn"]
    result = subprocess.run([*command, "inspect", ratings], capture_output=True)
    assert result.returncode == 0
    assert b" torch\n" not in result.stderr


def test_a_written_profile_is_edited_and_a_flag_overrides_it(cagcn, tmp_path):
    log, profile = tmp_path / "log.csv", tmp_path / "shop.toml"
    log.write_text("Kunde;sku;pieces;stars\na;x;1;1\na;y;-1;\nb;y;2;4,5\n")
    out = cagcn("inspect", log, "--user-column=Kunde", "--write-profile", profile)[1]
    assert "Not used        pieces" in out and "dislikes: 1" in out
    text = profile.read_text().replace(
        "# quantity_column =", 'quantity_column = "pieces"'
    )
    profile.write_text(text)
    assert "dislikes: 2" in cagcn("inspect", log, "--profile", profile)[1]
    assert (
        "dislikes: 1"
        in cagcn("inspect", log, "--profile", profile, "--like-above=0")[1]
    )
    assert cagcn("inspect", log, "--profile", profile, "--write-profile", log)[0] == 2

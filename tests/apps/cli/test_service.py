"""A shop's day on the command line: train on a timed log, serve, and update."""

import io
import json
import shutil
from contextlib import chdir, redirect_stdout

import pandas as pd
import pytest

from tests.clicks import shop
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.cli.train import train

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")
LOG = shop()
TODAY = pd.concat([LOG[2800:], LOG[-1:].assign(user="newcomer", item="novel")])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with the files and a model, and what training printed."""
    path = tmp_path_factory.mktemp("shop")
    with chdir(path), redirect_stdout(io.StringIO()) as out:
        LOG[:2800].to_csv("log.csv", index=False)
        TODAY.to_csv("today.csv", index=False)
        items = pd.DataFrame({"item": LOG.item.unique()})
        items = items.assign(title=items.item.str.upper(), aisle=items.item.str[-1])
        items.to_csv("items.csv", index=False)
        flags = "--preset paths --titles items.csv --category-column aisle --out model"
        train.main(["log.csv", *flags.split()], standalone_mode=False)
    return path, out.getvalue()


@pytest.fixture
def folder(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(trained[0], tmp_path, symlinks=True, dirs_exist_ok=True)
    return trained[1]


def lists(cagcn, *args):
    status, out, err = cagcn(*args)
    assert status == 0, err
    return pd.read_csv(io.StringIO(out))


def test_train_goes_by_time_and_says_when_a_baseline_wins(cagcn, folder, tmp_path):
    known = json.loads((tmp_path / "model/metrics.json").read_text())["known_users"]
    assert "Held out: by time" in folder and f"{known['users']} known users" in folder
    assert known["recent_popularity"]["recall@20"] < known["recall@20"]
    assert "does not beat" not in folder
    out = cagcn("train", "log.csv", "--out", "raw", "--preset", "mf", "--epochs", 1)[1]
    assert "The model does not beat recent popularity on recall@20." in out


def test_no_test_user_with_a_history_gives_no_score_to_the_model(cagcn, tmp_path):
    LOG.assign(time=LOG.user.str[1:].astype(int) // 10).to_csv(
        tmp_path / "log.csv", index=False
    )
    flags = "--preset", "paths", "--split", "time", "--num-val", "0"
    status, out, _ = cagcn(
        "train", tmp_path / "log.csv", "--out", tmp_path / "m", *flags
    )
    assert status == 0 and "the model itself has no score" in out
    assert "\n  model " not in out and "new users, who get what is popular" in out


def test_an_update_in_place_or_beside_can_be_run_twice(cagcn, folder, tmp_path):
    shutil.copytree("model", "old", symlinks=True)
    expected = Recommender.load("model").update(TODAY).recommend()
    for source, out in [("model", "model"), ("old", "new")] * 2:
        assert cagcn("update", source, "today.csv", "--out", out)[0] == 0
        assert Recommender.load(out).recommend().equals(expected)
    assert (tmp_path / "model/report.html").exists()
    assert "newcomer" not in Recommender.load("old").user_ids
    status, _, err = cagcn("update", "model", "today.csv", "--out", "old")
    assert status == 2 and "--overwrite" in err


def test_sessions_rules_and_categories(cagcn, folder, tmp_path):
    model = Recommender.load("model")
    (tmp_path / "sessions.csv").write_text("user,item\na,i50\na,i60\nb,i3\n")
    expected = model.recommend(history={"a": ["i50", "i60"], "b": ["i3"]}, k=5)
    ask = "recommend", "model", "--histories", "sessions.csv", "-k", "5"
    assert lists(cagcn, *ask).item.tolist() == expected.item.tolist()

    top = expected.item.tolist()
    (tmp_path / "block.txt").write_text(top[0])
    (tmp_path / "block.csv").write_text(f"user,item\na,{top[1]}\n")
    (tmp_path / "allow.csv").write_text("user,item\nb,i70\n")
    rules = "--block", "block.txt", "--block-pairs", "block.csv"
    found = lists(cagcn, *ask, *rules, "--allow-pairs", "allow.csv")
    assert found.item[:3].tolist() == top[2:5]
    assert found.item[found.user == "b"].tolist() == ["i70"]

    capped = lists(cagcn, "recommend", "model", "--user", "u3", "--max-per-category", 1)
    assert sorted(capped.item.str[-1]) == list("0123456789")
    near = lists(cagcn, "similar", "model", "--item", "i3", "--item", "i50", "-k", 2)
    assert near["query"].tolist() == ["i3", "i3", "i50", "i50"]


def test_a_quiet_day_leaves_the_model_as_it_is(cagcn, folder, tmp_path):
    before = (tmp_path / "model/model.safetensors").read_bytes()
    TODAY[:0].to_csv("header.csv", index=False)
    TODAY[:0].to_parquet("header.parquet")
    TODAY.assign(event="view").to_csv("views.csv", index=False)
    for source in ["header.csv"], ["header.parquet"], ["views.csv", "--event=buy"]:
        for out in "model", "new":
            status, output, _ = cagcn("update", "model", *source, "--out", out)
            assert status == 0 and "No new rows" in output
            assert (tmp_path / out / "model.safetensors").read_bytes() == before
    (tmp_path / "titles.csv").write_text("item,title\ni3,Tea\n")
    quiet = "update", "model", "header.csv", "--out=model"
    assert cagcn(*quiet, "--titles=titles.csv")[0] == 0
    assert (
        "Tea" in lists(cagcn, "similar", "model", "--item=i4", "-k", 999).title.values
    )

    for broken in "", "user,item\nu1,\n":
        (tmp_path / "broken.csv").write_text(broken)
        status, _, err = cagcn("update", "model", "broken.csv", "--out", "model")
        assert status == 2 and "No usable rows" in err


def test_a_header_alone_holds_no_pairs_and_no_sessions(cagcn, folder, tmp_path):
    (tmp_path / "none.csv").write_text("user,item\n")
    (tmp_path / "block.txt").write_text("i80")
    for ask in ["recommend", "model"], ["recommend", "model", "--block=block.txt"]:
        for flag in "--block-pairs", "--allow-pairs":
            assert lists(cagcn, *ask, flag, "none.csv").equals(lists(cagcn, *ask))
    with pytest.warns(UserWarning, match="holds no history"):
        assert lists(cagcn, "recommend", "model", "--histories", "none.csv").empty


def test_advice_on_a_file_of_items_names_flags_that_exist(cagcn, folder, tmp_path):
    (tmp_path / "odd.csv").write_text("what,title,shelf\ni1,Owl,low\n")
    update = "update", "model", "today.csv", "--out", "model", "--titles"
    assert "Pass --title-id-column, " in cagcn(*update, "odd.csv")[2]
    wrong = "items.csv", "--category-column", "shelf"
    assert "Pass --category-column, " in cagcn(*update, *wrong)[2]
    ask = "recommend", "model", "--max-per-category", 1, "--categories"
    assert "Pass --category-column, " in cagcn(*ask, *wrong)[2]
    (tmp_path / "odd.csv").write_text("what,genre,shelf\n1,Drama,low\n2,Epic,top\n")
    assert "Pass --title-id-column" in cagcn(*ask, "odd.csv")[2]


def test_an_update_replaces_a_damaged_metrics_file(cagcn, folder, tmp_path):
    file = tmp_path / "model/metrics.json"
    recall = json.loads(file.read_text())["recall@20"]
    file.write_text('{"recall')
    assert cagcn("update", "model", "today.csv", "--out", "model")[0] == 0
    assert json.loads(file.read_text())["recall@20"] == recall

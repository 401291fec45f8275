import json

import pandas as pd
import pytest

from tests.apps.cli.test_faults import PATHS
from tests.clicks import shop
from torch_geometric_cagcn.apps.cli import main

FILES = {
    "train.csv": "user,item\n007,a\n007,b\n7,c\n8,d\n",
    "test.csv": "user,item\n007,c\n007,d\n7,a\n",
    "ranked.csv": "user,item,rank\n007,c,1\n007,d,2\n7,b,1\n7,a,2\n",
    "scored.tsv": "item\tscore\tuser\nb\t0.1\t7\na\t0.9\t7\nc\t-1\t007\nd\t2\t007\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(arguments):
        common = "audit --train train.csv --test test.csv --out out -k 1"
        with pytest.raises(SystemExit) as stop:
            main(f"{common} {arguments}".split())
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_two_models_from_files(run, tmp_path):
    status, output = run("--recs mine=ranked.csv --recs scored.tsv --groups 2,5")
    assert status == 0 and "mine: Cannot tell" in output and "report.html" in output

    users = pd.read_csv(tmp_path / "out/per_user.csv", dtype={"user": str})
    recall = users.set_index(["model", "user"])["recall"].to_dict()
    assert recall == {
        ("mine", "007"): 0.5,
        ("mine", "7"): 0,
        ("scored", "007"): 0.5,
        ("scored", "7"): 1,
    }
    heavy = users[users["user"] == "007"].iloc[0]
    columns = ["k", "train_degree", "test_degree", "chance_recall", "chance_precision"]
    assert heavy[columns].tolist() == [1, 2, 2, 0.5, 1]
    findings = json.loads((tmp_path / "out/audit.json").read_text())
    assert findings["counts"]["skipped_users"] == 1

    status, output = run("--recs ranked.csv")
    assert status == 2 and "--overwrite" in output


def test_column_names_reach_the_lists_that_have_them(run, tmp_path):
    for name in ("train.csv", "test.csv", "ranked.csv"):
        (tmp_path / name).write_text(FILES[name].replace("user,item", "who,what"))
    flags = "--user-column who --item-column what"
    assert run(f"--recs ranked.csv --recs scored.tsv {flags}")[0] == 0
    assert pd.read_csv(tmp_path / "out/per_user.csv")["recall"].sum() == 2

    (tmp_path / "ranked.csv").write_text("who,what,rank\n7,a,1\n7,b,second\n")
    status, output = run(f"--recs ranked.csv --overwrite {flags}")
    assert status == 2 and "'second' is not a number" in output


def test_each_file_can_have_its_own_columns(run, tmp_path):
    (tmp_path / "test.csv").write_text("c,007\nd,007\na,7\n")
    (tmp_path / "own.csv").write_text(
        "who,what,rank,fit\n7,b,1,0\n7,a,2,9\n007,c,1,1\n"
    )
    flags = "--recs m=own.csv --columns test:user=2,item=1"
    status, output = run(flags)
    assert status == 2
    assert "--columns m:user=COLUMN and --columns m:item=COLUMN" in output
    status, output = run(f"{flags} --columns m:user=who,item=what,score=fit")
    assert status == 0 and "own.csv: user = who, item = what, score = fit" in output
    assert pd.read_csv(tmp_path / "out/per_user.csv")["recall"].sum() == 1.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--recs m=ranked.csv --columns n:user=1", "it can name ['m', 'test'"),
        ("--recs m=ranked.csv --columns m:time=1", "NAME:ROLE=COLUMN"),
        ("--recs m=missing.csv", "no file 'missing.csv'"),
        ("--recs m=ranked.csv --recs m=scored.tsv", "a name of its own"),
        ("--recs ranked.csv --groups 5,2", "ascending"),
        ("--recs ranked.csv --margin -1", "--margin must be"),
        ("--recs m=swapped.csv", "The lists of 'm': no user id matches"),
    ],
)
def test_bad_input_exits_with_status_2(run, tmp_path, arguments, message):
    (tmp_path / "swapped.csv").write_text("user,item,rank\na,7,1\n")
    status, output = run(arguments)
    assert status == 2 and message in output
    assert not (tmp_path / "out").exists()


def test_a_folder_of_embeddings(run, tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/users.csv").write_text("user,e0\n007,1\n7,-1\n")
    (tmp_path / "tables/items.csv").write_text("item,e0\na,3\nb,2\nc,1\nd,0\n")
    assert run("--recs tables")[0] == 0
    users = pd.read_csv(tmp_path / "out/per_user.csv", dtype={"user": str})
    assert users.set_index("user")["recall"].to_dict() == {"007": 0.5, "7": 0}


def test_repeats_are_counted_or_scored(run, tmp_path):
    (tmp_path / "test.csv").write_text("user,item\n007,a\n007,d\n")
    (tmp_path / "ranked.csv").write_text("user,item,rank\n007,a,1\n007,c,2\n")
    with pytest.warns(UserWarning, match="1 of the 2 test pairs .*--repeats"):
        run("--recs ranked.csv")
    assert run("--recs ranked.csv --repeats --overwrite")[0] == 0
    assert pd.read_csv(tmp_path / "out/per_user.csv")["recall"].tolist() == [0.5]


def test_reorder(run, cagcn, tmp_path):
    (tmp_path / "train.csv").write_text("user,item\n1,a\n2,a\n3,a\n1,c\n")
    command = "reorder", "scored.tsv", "--train", "train.csv", "-k", 1, "--novelty"
    assert "\n7,a,1," in cagcn(*command, 0)[1]
    assert "\n7,b,1," in cagcn(*command, 1)[1]
    assert "--novelty must be" in cagcn(*command, -1)[2]


@pytest.mark.filterwarnings("ignore:.*(rows repeat|pairs are in the training data)")
def test_train_and_audit_agree_with_their_pages(cagcn, tmp_path):
    log, model, audited = shop(), tmp_path / "model", tmp_path / "audited"
    past, future = log[:2500], log[2500:]
    past[past["user"].str[1:].astype(int) >= 40].to_csv(tmp_path / "a", index=False)
    future.to_csv(tmp_path / "b", index=False)
    files = tmp_path / "a", "--test", tmp_path / "b"
    table = cagcn("train", *files, *PATHS, "--out", model)[1]
    text = cagcn("audit", "--train", *files, "--recs", model, "--out", audited)[1]
    metrics = json.loads((model / "metrics.json").read_text())
    for who, key in ("known", "overall"), ("new", "new_users"):
        users, recall = (metrics[f"{who}_users"][n] for n in ("users", "recall@20"))
        assert users > 30 and f"{users} {who} users" in table
        line = f"{users} {who} users: Recall@20 {recall:.4f}"
        assert f"{recall:.4f}" in table and line in " ".join(text.split())
        for folder in model, audited:
            assert line in (folder / "report.html").read_text(encoding="utf-8")
            row = json.loads((folder / "audit.json").read_text())[key][0]
            assert (row["users"], row["mean"]) == (users, pytest.approx(recall))

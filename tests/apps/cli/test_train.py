import io
import json
import signal
import subprocess
import sys
from functools import partial

import pandas as pd
import pytest

from tests import processes
from tests.clicks import clicks
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.data import load_benchmark

pytestmark = pytest.mark.usefixtures("kept_second_stage")
QUICK = ("--epochs", 4, "--embedding-dim", 8, "--search-seconds", 0)
COMMAND = (sys.executable, "-m", "torch_geometric_cagcn")


@pytest.fixture
def model(cagcn, log, tmp_path):
    status, out, err = cagcn("train", log, "--out", tmp_path / "model", *QUICK)
    assert (status, err) == (0, "")
    assert "popularity" in out
    return tmp_path / "model"


def table(result):
    assert result[0] == 0, result
    return pd.read_csv(io.StringIO(result[1]))


def test_train_writes_a_model_scores_and_a_report(model):
    metrics = json.loads((model / "metrics.json").read_text())
    per_user = pd.read_csv(model / "per_user.csv").query("model == 'model'")
    assert per_user.ndcg.mean() == pytest.approx(metrics["ndcg@20"], abs=1e-5)
    assert "<summary>Training</summary>" in (model / "report.html").read_text()
    assert not (model / "checkpoint.safetensors").exists()


def test_no_audit_leaves_out_the_report_and_changes_no_score(cagcn, log, model):
    before = json.loads((model / "metrics.json").read_text())
    _, out, _ = cagcn("train", log, "--out", model, *QUICK, "--no-audit", "--overwrite")
    after = json.loads((model / "metrics.json").read_text())
    assert after["known_users"] == before["known_users"]
    assert "report.html" not in out and not (model / "report.html").exists()


def test_serving_commands(cagcn, model, tmp_path):
    loaded = Recommender.load(model)
    everyone = table(cagcn("recommend", model, "-k", 3))
    assert list(everyone) == ["user", "item", "rank", "score"]
    assert everyone.item.tolist() == loaded.recommend(k=3).item.tolist()

    (tmp_path / "allow").write_text("i1\r\ni2\r\n\r\ni3", encoding="utf-8-sig")
    (tmp_path / "block").write_text("i2\n")
    rules = ("--allow", tmp_path / "allow", "--block", tmp_path / "block")
    new = table(cagcn("recommend", model, "--history", "i3", *rules, "--include-seen"))
    assert sorted(new.item) == ["i1", "i3"]
    unknown = table(cagcn("recommend", model, "--user", "x", "--unknown", "popular"))
    assert set(unknown.source) == {"popular"}

    similar = table(cagcn("similar", model, "--item", "i5"))
    assert similar.item.tolist() == loaded.similar_items("i5").item.tolist()
    reasons = table(cagcn("explain", model, "--user", "u3", "--item", "i5"))
    assert reasons.item.tolist() == loaded.explain("u3", "i5").item.tolist()

    everyone[everyone["rank"] == 2].to_csv(
        tmp_path / "test.csv", columns=["user", "item"], index=False
    )
    scores = json.loads(
        cagcn("evaluate", model, "--test", tmp_path / "test.csv", "-k", 1, "-k", 2)[1]
    )
    assert (scores["recall@1"], scores["recall@2"]) == (0, 1)
    files = ("--train", tmp_path / "clicks.csv", "--test", tmp_path / "test.csv")
    assert (
        cagcn("audit", *files, "--recs", f"ours={model}", "--out", tmp_path / "audit")[
            0
        ]
        == 0
    )
    assert (pd.read_csv(tmp_path / "audit" / "per_user.csv").recall == 1).all()

    with pytest.warns(UserWarning, match="only their part"):
        assert cagcn("export", model, "--out", tmp_path / "vectors")[0] == 0
    assert pd.read_csv(tmp_path / "vectors" / "items.csv").item.tolist() == list(
        loaded.item_ids
    )


def test_bad_input_gets_status_2_and_one_message(cagcn, log, model, tmp_path):
    files = {
        "strangers": "user,item\nx,y\n",
        "one_user": "user,item\na,x\n",
        "one_item": "user,item\na,x\nb,x\nc,x\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "checkpoint.safetensors").write_text("half a checkpoint")
    before, out = (
        (model / "model.safetensors").read_bytes(),
        ("--out", tmp_path / "new"),
    )
    for message, args in {
        "--overwrite": ("train", log, "--out", model),
        "unfinished run": ("train", log, "--out", broken),
        "without --resume": ("train", log, "--out", broken, "--resume"),
        "is a file": ("train", log, "--out", log / "folder"),
        "absent.csv": ("train", tmp_path / "absent.csv", *out),
        "share no user": ("train", log, "--test", tmp_path / "strangers", *out),
        "interactions (1) are too few": ("train", tmp_path / "one_user", *out),
        "interactions (3) are too few": ("train", tmp_path / "one_item", *out),
        "no preset": ("train", log, "--preset", "best", *out),
        "--lr must be": ("train", log, "--lr", -1, *out),
        "does not know the user": ("recommend", model, "--user", "x"),
        "model.safetensors: No such file": ("recommend", broken),
        "not a cagcn model": ("recommend", log),
    }.items():
        status, output, errors = cagcn(*args)
        assert (status, output) == (2, ""), args
        assert message in errors
        assert errors.count("\n") == 1
    assert "is complete" in cagcn("train", log, "--out", model, "--resume")[2]
    assert (model / "model.safetensors").read_bytes() == before
    assert not (tmp_path / "new").exists()


def test_a_data_set_by_name(cagcn, tmp_path):
    """Synthetic files stand in for the real ones."""
    pairs = clicks()[["user", "item"]].map(lambda name: name[1:])
    (tmp_path / "loseit").mkdir()
    for name, part in (("train1", pairs.drop(pairs.index[::5])), ("test1", pairs[::5])):
        part.to_csv(
            tmp_path / "loseit" / f"{name}.txt", sep=" ", header=False, index=False
        )
    options = ("--data-root", tmp_path, "--out", tmp_path / "out", "--preset", "paths")
    assert cagcn("train", "loseit", *options)[0] == 0
    audit = json.loads((tmp_path / "out" / "audit.json").read_text())
    assert audit["counts"]["test_interactions"] == len(pairs[::5])


def test_help_does_not_import_torch():
    for args in (
        ["--version"],
        ["--help"],
        ["train", "--help"],
        ["recommend", "--help"],
    ):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], *args],
            capture_output=True,
            text=True,
            check=True,
        )
        imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
        assert "click" in imported
        assert not imported & {"torch", "pandas", "numpy"}


def test_a_closed_pipe_ends_quietly(model):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        [*COMMAND, "recommend", model, "-k", "100"], **pipes
    ) as process:
        assert process.stdout.readline() == b"user,item,rank,score\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_model(cagcn, log, tmp_path, stop):
    settings = "--preset=cagcn-star --epochs=10 --batch-size=128 --embedding-dim=8"
    args = "train", log, *settings.split(), "--out"
    prepare = partial(processes.send_at_step, stop, 60)
    process = processes.start([*args, tmp_path / "broken"], prepare=prepare)
    assert processes.status_of(process) == (130 if stop == signal.SIGINT else -stop)
    assert (tmp_path / "broken" / "checkpoint.safetensors").exists()
    if stop == signal.SIGINT:
        assert len(Recommender.load(tmp_path / "broken").recommend("u3")) == 20

    assert cagcn(*args, tmp_path / "broken", "--resume")[0] == 0
    assert cagcn(*args, tmp_path / "whole")[0] == 0
    for name in ("model.safetensors", "metrics.json"):
        assert (tmp_path / "broken" / name).read_bytes() == (
            tmp_path / "whole" / name
        ).read_bytes()


def paths_recall(cagcn, name, root, out, *options):
    options = "--preset=paths", "--max-val-users=300", *options
    assert cagcn("train", name, "--data-root", root, "--out", out, *options)[0] == 0
    return json.loads((out / "metrics.json").read_text())["recall@20"]


def test_a_search_on_loseit(cagcn, real_data, tmp_path):
    assert paths_recall(cagcn, "loseit", real_data, tmp_path) > 0.045


def test_gowalla_on_a_tenth_of_its_test_users(cagcn, real_data, tmp_path):
    test, file = load_benchmark("gowalla", real_data)[1], tmp_path / "test.csv"
    users, items = test.edge_index[:, test.edge_index[0] % 10 == 0]
    pairs = pd.DataFrame({"user": test.user_ids[users], "item": test.item_ids[items]})
    pairs.to_csv(file, index=False)
    options = "--test", file, "--search-seconds", 0
    assert paths_recall(cagcn, "gowalla", real_data, tmp_path / "out", *options) > 0.17

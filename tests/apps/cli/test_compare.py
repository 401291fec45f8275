import shutil

import pandas as pd

from tests.apps.cli.test_faults import contents, raising
from tests.clicks import shop
from torch_geometric_cagcn import Recommender

QUICK = "--preset", "paths", "--preset", "mf", "--epochs", 1, "--search-seconds", 0


def test_compare_and_resume(cagcn, log, tmp_path, monkeypatch):
    out = tmp_path / "out"
    command = "compare", log, *QUICK, "--seeds", 2, "-k", 5, "--out", out
    status, output, _ = cagcn(*command)
    means = pd.read_csv(out / "comparison.csv").set_index(["metric", "model"])["mean"]
    assert status == 0 and f"| paths | {means['recall@5', 'paths']:.4f} ±" in output
    assert means["recall@5", "paths"] > 2 * means["recall@5", "mf"]

    before = contents(out)
    monkeypatch.setattr(Recommender, "fit", raising(KeyboardInterrupt()))
    assert "pass --resume" in cagcn(*command)[2]
    assert "another test_size" in cagcn(*command, "--resume", "--test-size", 0.3)[2]
    assert cagcn(*command, "--resume")[0] == 0
    for other in ("--lr", 0.1), ("--seeds", 1):
        assert "would lose runs" in cagcn(*command, "--resume", *other)[2]
    for more in ("--seeds", 3), ("--lr", 0.1, "--overwrite"):
        assert cagcn(*command, "--resume", *more)[0] == 130  # It starts to train.
    assert contents(out) == before


def test_repeats_reach_the_models_and_the_scores(cagcn, tmp_path):
    """Only the items that users come back to can be foreseen here."""
    log = shop().assign(item=lambda rows: rows.user + rows.item.str[-1])
    log.to_csv(tmp_path / "log.csv", index=False)
    flags = "--preset", "paths", "--search-seconds", 0, "--seeds", 1, "--split", "time"
    out = tmp_path / "out"
    status = cagcn("compare", tmp_path / "log.csv", *flags, "--repeats", "--out", out)[
        0
    ]
    means = pd.read_csv(out / "comparison.csv").set_index("metric")["mean"]
    assert status == 0 and means["recall@20"] > 0.5


def test_an_input_is_never_replaced(cagcn, log, tmp_path):
    runs = shutil.copy(log, tmp_path / "runs.csv")
    status, _, errors = cagcn("compare", runs, *QUICK, "--out", tmp_path, "--overwrite")
    assert status == 2 and "is an input" in errors

"""No command loses an input or finished results, and each says what it read."""

import json
import shutil

import pandas as pd
import pytest

from tests.apps.cli.test_faults import EMBEDDINGS, PATHS, contents, raising
from tests.clicks import clicks
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.analysis import audit
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.storage.output_folder import OutputFolder

pytestmark = pytest.mark.usefixtures("kept_second_stage")
QUICK = (*PATHS, "--test-size", 0)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def out(cagcn, log, tmp_path):
    assert cagcn("train", log, *QUICK, "--out", "out")[0] == 0
    return tmp_path / "out"


def interrupt_at_checkpoint(patch):
    write = container.write

    def write_and_stop(path, kind, *args):
        write(path, kind, *args)
        if kind == "checkpoint":
            raise KeyboardInterrupt

    patch.setattr(container, "write", write_and_stop)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("history.csv", "train shop/history.csv"),
        ("history.csv", "train shop"),
        ("history.csv", "train clicks.csv --val shop/history.csv"),
        ("per_user.csv", "train clicks.csv --test shop/per_user.csv"),
        ("metrics.json", "train clicks.csv --titles shop/metrics.json"),
        ("audit.json", "audit --train shop/audit.json --test t --recs clicks.csv"),
        ("per_user.csv", "audit --train t --test t --recs m=shop/per_user.csv"),
        ("items.csv", "export shop/items.csv"),
    ],
)
def test_an_input_is_never_replaced(cagcn, log, tmp_path, name, command):
    (tmp_path / "shop").mkdir()
    shutil.copy(log, tmp_path / "shop" / name)
    before = contents(tmp_path / "shop")
    status, _, errors = cagcn(*command.split(), "--out", "shop", "--overwrite")
    assert status == 2 and f"{name}' is an input" in errors
    assert contents(tmp_path / "shop") == before


def test_an_audit_leaves_the_reports_of_the_model_that_it_reads(cagcn, log, out):
    (out / "report.html").write_text("of the training run")
    files = "--train", log, "--test", log, "--recs", "m=out"
    assert "is an input" in cagcn("audit", *files, "--out", out, "--overwrite")[2]


def test_results_may_lie_in_the_folder_of_the_data(cagcn, log, tmp_path):
    (tmp_path / "data").mkdir()
    shutil.copy(log, "data/ratings.csv")
    for _ in range(2):
        assert (
            cagcn("train", "data", *QUICK, "--out", "data/out", "--overwrite")[0] == 0
        )


@pytest.mark.parametrize("read", [str, read_interactions])
def test_saving_an_audit_spares_what_it_read(tmp_path, read):
    (tmp_path / "per_user.csv").write_text("user,item\nann,a\nbob,b\n")
    test = pd.DataFrame({"user": ["ann"], "item": ["b"]})
    result = audit(read("per_user.csv"), test, {"m": test.assign(rank=1)}, k=1)
    with pytest.raises(InputError, match="is an input"):
        result.save(tmp_path)


def test_a_folder_in_use_is_refused(cagcn, log, out):
    audit = "audit", "--train", log, "--test", log, "--recs", log
    with OutputFolder("busy", []):
        for command in ("train", log), ("demo",), ("export", out), audit:
            status, _, errors = cagcn(*command, "--out", "busy", "--overwrite")
            assert status == 2 and "Another run is writing to 'busy'" in errors


def test_ctrl_c_under_overwrite_keeps_the_finished_results(cagcn, log, out):
    before = contents(out)
    train = "train", log, *EMBEDDINGS, "--test-size", 0, "--out"
    with pytest.MonkeyPatch.context() as patch:
        interrupt_at_checkpoint(patch)
        assert cagcn(*train, out, "--overwrite")[0] == 130
    assert before.items() < contents(out).items()
    assert cagcn(*train, out, "--resume")[0] == 0
    assert cagcn(*train, "unbroken")[0] == 0
    assert contents(out) == contents(out.with_name("unbroken")) != before


def test_a_failed_report_under_overwrite_keeps_the_results(
    cagcn, log, out, monkeypatch
):
    before = contents(out)
    monkeypatch.setattr(State, "run_audit", raising(MemoryError()))
    assert cagcn("train", log, *PATHS, "--out", out, "--overwrite")[0] == 2
    assert before.items() <= contents(out).items()


def test_resuming_a_finished_run_names_what_differs(cagcn, log, out, tmp_path):
    before = contents(out)
    clicks()[1:].to_csv("fewer.csv", index=False)
    (tmp_path / "titles.csv").write_text("item,title\ni1,One\n")
    for args, message in {
        "fewer.csv": "the training data changed",
        "absent.csv": "absent.csv",
        "clicks.csv --test fewer.csv": "--test was not given",
        "clicks.csv --titles titles.csv": "--titles was not given",
        "clicks.csv --seed 1": "--seed was 0, and is now 1",
        "clicks.csv --test-size 0.2": "--test-size was 0.0, and is now 0.2",
        "clicks.csv --preset fast": "--preset was paths, and is now fast",
    }.items():
        status, _, errors = cagcn("train", *args.split(), "--out", out, "--resume")
        assert status == 2 and message in errors
    moved = log.rename("moved.csv")
    assert cagcn("train", moved, *QUICK, "--seed", 0, "--out", out, "--resume")[0] == 0
    assert contents(out) == before


def test_folders_of_release_0_1(cagcn, log, out):
    """They have no record of the run, and an empty marker while unfinished."""
    expected, facts = contents(out), json.loads((out / "metrics.json").read_text())
    del facts["run"], facts["reading"]
    (out / "metrics.json").write_text(json.dumps(facts))
    resume = *QUICK, "--out", out, "--resume"
    assert "does not say what that run was given" in cagcn("train", log, *resume)[2]
    (out / ".unfinished").touch()
    assert cagcn("train", log, *resume)[0] == 0
    assert contents(out) == expected


@pytest.mark.filterwarnings("ignore:Skipped 1 row")
def test_commands_say_and_keep_how_files_were_read(cagcn, log, tmp_path):
    (tmp_path / "<b>.csv").write_text("customer,product\nu1,new\nu2,\nu2,i0\nu3,i1\n")
    columns, rows = "user = customer, item = product", "4 rows = 3 used + 1 with"
    trained = cagcn("train", log, "--test", "<b>.csv", *PATHS, "--out", "model")
    files = "--train", log, "--test", "<b>.csv", "--recs", "model"
    audited = cagcn("audit", *files, "--out", "audit")
    evaluated = cagcn("evaluate", "model", "--test", "<b>.csv")
    for text in trained[1], audited[1], evaluated[2]:
        assert rows in text and columns in text.replace("'", "")
    assert "recall@20" in json.loads(evaluated[1])

    for name in "model/metrics.json", "model/audit.json", "audit/audit.json":
        reading = json.loads((tmp_path / name).read_text())["reading"]
        assert reading["train"]["sources"][0]["rows"] == len(clicks())
        assert reading["test"]["sources"][0]["skipped"][0]["first"] == "line 3"
    for folder in "model", "audit":
        page = (tmp_path / folder / "report.html").read_text(encoding="utf-8")
        assert rows in page and "&lt;b&gt;.csv" in page


def test_the_encoding_reaches_titles_and_id_lists(cagcn, tmp_path):
    clicks().replace("i1", "緑茶").to_csv("log.csv", index=False, encoding="shift_jis")
    (tmp_path / "titles.csv").write_text("番号,棚,品名\n緑茶,7,お茶\n", "shift_jis")
    (tmp_path / "allow").write_text("緑茶\n", "shift_jis")
    titles = "--titles=titles.csv", "--title-id-column=番号", "--title-column=品名"
    encoding = "--encoding", "shift_jis"
    assert cagcn("train", "log.csv", *QUICK, *titles, *encoding, "--out", "m")[0] == 0
    rules = "--user", "u3", "--allow", "allow", "--include-seen"
    row = cagcn("recommend", "m", *rules, *encoding)[1].splitlines()[1].split(",")
    assert {"緑茶", "お茶"} < set(row)

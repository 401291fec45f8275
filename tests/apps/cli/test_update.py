"""The nightly job: it needs no flag but --out, and never spoils a good model."""

import json
import shutil
import stat
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

from tests.clicks import shop
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.cli.train import train

pytestmark = pytest.mark.filterwarnings("ignore:.*repeat")
LOG = shop().assign(stars=lambda rows: 1 + rows.index % 5)
MONDAY, TUESDAY = LOG[2800:2900], LOG[2900:]
MODEL = Path("shop/model.safetensors")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop")
    with chdir(path), redirect_stdout(StringIO()):
        for name, rows in {"log": LOG[:2800], "mon": MONDAY, "tue": TUESDAY}.items():
            rows.to_csv(f"{name}.csv", index=False)
        items = pd.DataFrame({"item": LOG.item.unique(), "title": "", "aisle": "one"})
        items.assign(title=items.item).to_csv("items.csv", index=False)
        flags = "--preset paths --min-rating 3 --titles items.csv --out shop"
        arguments = ["log.csv", *flags.split(), "--category-column=aisle"]
        train.main(arguments, standalone_mode=False)
    return path


@pytest.fixture(autouse=True)
def folder(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def facts(folder="shop", name="metrics.json"):
    return json.loads(Path(folder, name).read_text())


def test_the_filter_is_kept_and_every_row_is_accounted_for(cagcn):
    slip = MONDAY[-1:].assign(time=MONDAY.time.max() * 1000)
    pd.concat([LOG[2790:2900], slip]).to_csv("day.csv", index=False)
    with pytest.warns(UserWarning, match="Set aside 1 of"):
        status, out, _ = cagcn("update", "shop", "day.csv", "--out", "shop")
    assert status == 0 and "111 rows = 67 used + 44 with a rating below" in out
    assert "60 added + 6 that repeat a known row, or each other + 1 set aside" in out
    assert facts()["update"]["rows"] == {"added": 60, "already_held": 6, "mistimed": 1}
    assert "40 with a rating below" in cagcn("evaluate", "shop", "--test=tue.csv")[2]


def test_a_wrong_day_leaves_the_model_as_it_was(cagcn):
    before = MODEL.read_bytes()
    MONDAY.assign(time=20201220).to_csv("day.csv", index=False)
    status, _, err = cagcn("update", "shop", "day.csv", "--out", "shop")
    assert status == 2 and "such as 20201220" in err and "--no-check" in err
    assert MODEL.read_bytes() == before


def test_only_a_rerun_replaces_an_earlier_update_unasked(cagcn):
    for _ in range(2):
        assert cagcn("update", "shop", "mon.csv", "--out", "live")[0] == 0
    before = Path("live", MODEL.name).read_bytes()
    for other in ["tue.csv"], ["mon.csv", "--min-rating=5"], ["mon.csv", "--refit"]:
        status, _, err = cagcn("update", "shop", *other, "--out", "live")
        assert status == 2 and "--overwrite" in err
    assert Path("live", MODEL.name).read_bytes() == before
    assert cagcn("update", "shop", "tue.csv", "--out=live", "--overwrite")[0] == 0


@pytest.mark.parametrize("out", ["shop", "other"])
def test_a_refit_leaves_a_folder_that_agrees_with_itself(cagcn, out):
    before = facts()
    status, text, _ = cagcn("update", "shop", "mon.csv", "--refit", "--out", out)
    known = facts(out)["known_users"]
    assert status == 0 and known != before["known_users"]
    assert f"{known['recall@20']:.4f}" in text
    assert Recommender.load(out).metrics["known_users"] == known
    per_user = pd.read_csv(Path(out, "per_user.csv")).query("model == 'model'")
    recall = per_user.recall[per_user.train_degree > 0].mean()
    assert recall == pytest.approx(known["recall@20"])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such modes")
@pytest.mark.parametrize("out", ["shop", "other"])
def test_a_private_model_stays_private(cagcn, out):
    MODEL.chmod(0o600)
    assert cagcn("update", "shop", "mon.csv", "--out", out)[0] == 0
    assert stat.S_IMODE(Path(out, MODEL.name).stat().st_mode) == 0o600


def test_a_later_file_of_items_is_read_by_the_kept_columns(cagcn):
    MONDAY.assign(item="novel").to_csv("day.csv", index=False)
    Path("new.csv").write_text("item,title,aisle\nnovel,A novel,one\n")
    assert cagcn("update", "shop", "day.csv", "--titles=new.csv", "--out=shop")[0] == 0
    model = Recommender.load("shop")
    assert len(model.recommend(history=["i3"], max_per_category=1)) == 1
    assert model.recommend(history=["i3"], allow="novel").title[0] == "A novel"


def test_sessions_and_recent_rows_take_the_filter_unless_a_flag_lifts_it(cagcn):
    def items(*flags):
        status, out, err = cagcn("recommend", "shop", *flags)
        assert status == 0, err
        return pd.read_csv(StringIO(out)).item.tolist()

    Path("visit.csv").write_text("session_id,item,stars\ns,i50,5\ns,i3,1\n")
    alone = items("--history=i50", "-k21")
    assert items("--histories=visit.csv") == [i for i in alone if i != "i3"][:20]
    Path("both.csv").write_text("session_id,item,stars\ns,i50,5\ns,i3,\n")
    both = items("--histories=both.csv", "--min-rating=-inf")
    assert both != items("--histories=visit.csv")
    assert items("--histories=visit.csv", "--min-rating=1") == both

    top = items("--user=u3")[0]
    Path("clicks.csv").write_text(f"user,item,stars\nu3,{top},1\n")
    assert top not in items("--user=u3", "--recent=clicks.csv")
    assert "--min-rating needs" in cagcn("recommend", "shop", "--min-rating=1")[2]


@pytest.mark.filterwarnings("ignore:This model has more")
@pytest.mark.parametrize("blend", [0, 0.7])
def test_export_measures_how_much_of_the_lists_its_vectors_give(cagcn, blend):
    flags = "--epochs=3", "--embedding-dim=8", "--no-audit", "--search-seconds=0"
    assert cagcn("train", "log.csv", f"--blend={blend}", *flags, "--out=both")[0] == 0
    out = cagcn("export", "both", "--out", "vectors")[1]
    users, items = (
        pd.read_csv(f"vectors/{n}.csv", index_col=0) for n in ("users", "items")
    )
    scores = (
        (users @ items.T).stack().drop(map(tuple, LOG[:2800][["user", "item"]].values))
    )
    top = scores.sort_values(ascending=False).groupby("user").head(10).index
    served = Recommender.load("both").recommend(k=10).set_index(["user", "item"]).index
    share = served.isin(top).mean()
    assert (share > 0.99) == (blend == 0)
    assert facts("vectors", "agreement.json")["share"] == pytest.approx(
        share, abs=0.005
    )
    assert f"give {share:.0%} of the model's top 10" in out


@pytest.mark.filterwarnings("error:Some text")
def test_a_title_stays_text_in_a_spreadsheet(cagcn):
    Path("new.csv").write_text("item,title,aisle\ni3,=SUM(A1),one\n")
    assert cagcn("update", "shop", "mon.csv", "--titles=new.csv", "--out=shop")[0] == 0
    assert ",'=SUM(A1)\n" in cagcn("similar", "shop", "--item=i4", "-k99")[1]

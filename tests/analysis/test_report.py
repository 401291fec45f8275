import html
import io
import json
import re

import matplotlib
import pandas as pd
import pytest
import torch

from tests.metrics.splits import split_of
from torch_geometric_cagcn.analysis import audit_split

NAME = "_<script>$\\frac$</script>"
HISTORY = [
    {"epoch": 1, "seconds": 0.1, "loss": 0.7},
    {"epoch": 2, "seconds": 0.2, "loss": 0.5, "recall@20": 0.1, "ndcg@20": 0.05},
]


@pytest.fixture(scope="module")
def saved(data, lists, tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit") / "new"
    result = audit_split(
        data,
        {NAME: lists["good"], "random": lists["random"]},
        k=5,
        user_ids=[f"={user}+1" for user in range(300)],
        history=HISTORY,
        note="<b>published</b> protocol",
    )
    result.save(folder)
    return result, folder


def read_page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_the_page_is_offline_and_folds_all_but_the_findings(saved):
    result, page = saved[0], read_page(saved[1])
    first_screen = html.unescape(page[page.index("<body") : page.index("<details")])
    shown = re.findall(r'<p class="sentence">(.*)</p>', first_screen)
    assert shown == [finding.sentence for finding in result.findings[NAME]]
    assert len(shown) <= 3
    folded = re.findall(r'<section id="(\w+)"><details>', page)
    assert len(folded) == page.count("<section") - 1
    assert {"others", "verdicts", "novelty", "training", "checks"} <= set(folded)
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_the_users_text_stays_text(saved):
    result, folder = saved
    page = read_page(folder)
    assert "<script" not in page and "&lt;script&gt;" in page
    assert "&lt;b&gt;published&lt;/b&gt; protocol" in page

    figure = result.plot()
    figure.savefig(io.BytesIO(), format="svg")  # Would fail to parse as mathematics.
    assert figure.legends[0].get_texts()[0].get_text() == NAME


def test_the_files_agree(saved):
    result, folder = saved
    findings = json.loads((folder / "audit.json").read_text())
    users = pd.read_csv(folder / "per_user.csv")
    assert len(list(folder.iterdir())) == 3
    assert users["user"].str.fullmatch(r"'=\d+\+1").all() and (users["k"] == 5).all()
    assert findings["verdicts"][NAME]["outcome"] == result.verdicts[NAME].outcome
    assert findings["history"][0]["recall@20"] is None
    for row in findings["overall"]:
        rows = users[users["model"] == row["model"]]
        assert row["mean"] == pytest.approx(rows[row["metric"]].mean())
        assert row["chance"] == pytest.approx(rows["chance_" + row["metric"]].mean())
        assert f"{row['mean']:.4f}" in read_page(folder)


def test_figures_draw_the_tables_and_leave_matplotlib_alone(result):
    settings = dict.copy(matplotlib.rcParams)

    def drawn(figure, label):
        (line,) = (line for line in figure.axes[0].lines if line.get_label() == label)
        return pytest.approx(list(line.get_ydata()))

    figure = result.plot("ndcg_full", by="test_degree")
    rows = result.breakdown("test_degree").query("model=='good' & metric=='ndcg_full'")
    assert rows["mean"].tolist() == drawn(figure, "good")
    assert rows["chance"].tolist() == drawn(figure, "chance")
    assert rows["ceiling"].tolist() == drawn(figure, "ceiling")
    cir = result.cir_breakdown()["mean_cir_without_self"]
    assert cir.tolist() == drawn(result.plot_cir(), "without it")
    items = result.item_breakdown().query("model == 'good'")["recall"].dropna()
    assert items.tolist() == drawn(result.plot_items(), "good")
    assert dict.copy(matplotlib.rcParams) == settings


@pytest.mark.filterwarnings("error")
def test_one_user_one_item_and_a_larger_cut_off(tmp_path):
    recs = {"a": torch.tensor([[0, -1]]), "b": torch.tensor([[0]])}
    result = audit_split(split_of([[0]], 1), recs, k=20)
    result.save(tmp_path)
    assert result.verdicts["a"].reason == "one_group"
    assert result.per_user["chance_recall"].tolist() == [1, 1]
    assert not re.search(
        r"\b(nan|None|inf)\b", re.sub('src="[^"]*"', "", read_page(tmp_path))
    )

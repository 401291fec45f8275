import json

import pandas as pd
import pytest
import torch

from tests.apps.links.graphs import communities, split
from torch_geometric_cagcn import InputError, LinkPredictor
from torch_geometric_cagcn.analysis import audit_links, audit_split

GROUP = torch.eye(10).repeat_interleave(20, 0)
TABLE = GROUP + 0.01 * torch.rand(200, 10, generator=torch.manual_seed(0))


@pytest.fixture(scope="module")
def test():
    return split(communities(inside=0.12, outside=0))[1]


def test_every_form_of_one_model_gives_the_same_audit(test):
    models = {
        "table": TABLE,
        "matrix": TABLE @ TABLE.T,
        "function": lambda pairs: (TABLE[pairs[0]] * TABLE[pairs[1]]).sum(1),
    }
    result = audit_links(test, models)
    scores = result.links.scores.set_index("model")
    recall = result.per_user.groupby("model")["recall"].mean()
    for name in "matrix", "function":
        pd.testing.assert_frame_equal(
            scores.loc[name].reset_index(drop=True),
            scores.loc["table"].reset_index(drop=True),
            atol=1e-3,
        )
        assert recall[name] == pytest.approx(recall["table"], abs=0.01)
    assert (
        scores.loc["table", "auc"].min()
        > 0.85
        > scores.loc["degree alone", "auc"].max()
    )

    seen, true = (
        set(test.edge_index[0].tolist()),
        test.edge_label_index[:, test.edge_label > 0],
    )
    isolated = [not {u, v} <= seen for u, v in true.T.tolist()]
    assert (
        result.links.isolated_share == pytest.approx(sum(isolated) / len(isolated)) != 0
    )
    own = result.per_user
    assert (own["candidates"] == 199 - own["train_degree"]).all()
    assert set(result.breakdown("mean_cir")["metric"]) >= {"recall", "ndcg"}


def test_the_report_starts_with_the_links(test, tmp_path):
    predictor = LinkPredictor().fit(test)
    result = audit_links(test, {"<b>mine": predictor}, k=10)
    result.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert (
        page.index("degree alone") < page.index('id="findings"')
        and "<b>mine" not in page
    )
    saved = json.loads((tmp_path / "audit.json").read_text())["links"]
    assert saved["scores"] == result.links.scores.to_dict("records")
    assert "drawn by degree" in repr(result)
    lists = audit_split(test, {"lists": predictor.top_k(k=100)[0]}, k=10)
    assert lists.per_user["recall"].tolist() == result.per_user["recall"].tolist()


def test_leaks_and_fixed_scores_get_the_cure(test):
    leaky = split(communities(), is_undirected=False)[1]
    with pytest.raises(InputError, match="is_undirected=True"):
        audit_links(leaky, TABLE)
    with pytest.raises(InputError, match="function of 'edge_label_index'"):
        audit_links(test, torch.rand(test.edge_label_index.size(1)))
    partly = test.clone()
    back = test.edge_label_index[:, :5]
    partly.edge_index = torch.cat([test.edge_index, back, back.flip(0)], dim=1)
    with pytest.warns(UserWarning, match="5 test edges are in the graph"):
        result = audit_links(partly, TABLE)
    assert result.links.test_edges == test.edge_label.sum() - 5

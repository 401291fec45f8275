import pandas as pd

from torch_geometric_cagcn.analysis import audit


def test_the_report_says_when_a_model_loses_to_popularity(tmp_path):
    users = range(40)
    train = pd.DataFrame(
        {"user": [*users, *range(40, 60)], "item": [0] * 40 + [1] * 20}
    )
    train = pd.concat([train, pd.DataFrame({"user": 60, "item": [2, 3]})])
    test = pd.DataFrame({"user": users, "item": [1] * 30 + [2] * 10})
    perfect = {user: [item] for user, item in test.to_numpy().tolist()}
    assert audit(train, test, {"mine": perfect}, k=1).losses == []

    poor = {"mine": {user: [2] for user in users}}
    result = audit(train, test, poor, k=1)
    assert "filtered recall@1 is 0.2500, against 0.7500" in result.losses[0]
    assert result.top_items().iloc[0].tolist() == ["mine", 2, "", 1, 1.0, 0.25]
    audit(train, test, poor | {"popularity": {u: [1] for u in users}}, k=1).save(
        tmp_path
    )
    assert "its Recall@1 is 0.2500" in (tmp_path / "report.html").read_text()

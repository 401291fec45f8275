import pytest
import torch

from tests.clicks import clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender

LOG = clicks().drop(columns="time")
OPTIONS = {"epochs": 10, "lr": 0.05, "batch_size": 256, "eval_every": 5}


class Factors(torch.nn.Module):
    def __init__(self, num_users, num_items):
        super().__init__()
        self.users = torch.nn.Parameter(torch.randn(num_users, 6) / 10)
        self.items = torch.nn.Parameter(torch.randn(num_items, 6) / 10)

    def get_embedding(self, data):
        return self.users, self.items


def test_a_users_module_is_fitted_saved_served_and_audited(tmp_path):
    calls = []

    def loss(model, data, pairs, negatives):
        calls.append(len(negatives))
        users, items = model.get_embedding(data)
        margin = (users[pairs[0]] * (items[pairs[1]] - items[negatives])).sum(1)
        return (1 - margin).relu().mean()

    model = Recommender(module=Factors, trainer_options={"loss": loss}, **OPTIONS)
    model.fit(LOG, test_size=0.2).save(tmp_path)
    assert calls
    assert model.metrics["recall@20"] > 1.5 * 20 / LOG.item.nunique()  # Chance.
    assert model.audit().counts["train_interactions"] < len(LOG)

    loaded = Recommender.load(tmp_path)
    (users, items), lists = loaded.embeddings(), loaded.recommend("u3", k=4)
    assert users.shape == (80, 6)
    assert_close(
        (items.loc[lists.item] @ users.loc["u3"]).tolist(), lists.score.tolist()
    )
    for request, message in (
        (lambda: loaded.recommend(history=["i5"]), "no embedding for a new"),
        (lambda: loaded.fit(LOG), "pass it again as 'module'"),
    ):
        with pytest.raises(ValueError, match=message):
            request()


def test_a_module_of_another_size_is_refused():
    with pytest.raises(ValueError, match="for 80 users and 120 items"):
        Recommender(module=Factors(500, 500), **OPTIONS).fit(LOG)

"""Every form in which a model can be given leads to the same lists."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch_geometric.nn import LightGCN

from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.analysis import audit, audit_split

GENERATOR = torch.Generator().manual_seed(0)
USERS, ITEMS = (torch.randn(count, 4, generator=GENERATOR) for count in (300, 120))
SCORES = USERS @ ITEMS.T


def best_unseen(scores, data):
    seen = tuple(data["user", "item"].edge_index)
    return scores.index_put(seen, torch.tensor(-torch.inf)).topk(20).indices


def ndcg(data, source):
    return audit_split(data, {"m": source}, 5).per_user["ndcg"].tolist()


class OnlyLists(torch.nn.Module):
    def recommend(self, data, k):
        assert not self.training and not torch.is_grad_enabled()
        return best_unseen(SCORES, data)


class Embedder(torch.nn.Module):
    def get_embedding(self, data):
        return USERS, ITEMS


FORMS = {
    "scores": lambda _: SCORES.clone().requires_grad_(),
    "numpy": lambda _: np.asfortranarray(SCORES.double().numpy()),
    "scipy": lambda _: sparse.csc_matrix(SCORES.numpy()),
    "torch sparse": lambda _: SCORES.to_sparse(),
    "frame": lambda _: pd.DataFrame(SCORES.numpy()).iloc[::-1, ::-1],
    "embeddings": lambda _: (USERS, ITEMS.numpy()),
    "lists with scores": lambda lists: (lists, SCORES.gather(1, lists)),
    "ragged": lambda lists: [row[: 5 + i % 3] for i, row in enumerate(lists.tolist())],
    "dict": lambda lists: dict(enumerate(lists)),
    "only lists": lambda _: OnlyLists(),
    "embedder": lambda _: Embedder(),
}


@pytest.mark.filterwarnings("ignore:Check the lists")
@pytest.mark.parametrize("form", FORMS)
def test_forms_by_position(data, form):
    lists = best_unseen(SCORES, data)
    assert ndcg(data, FORMS[form](lists)) == ndcg(data, lists)


def test_pygs_lightgcn(data):
    model, edges = LightGCN(420, 4, 1), data.to_homogeneous().edge_index
    users, items = model.get_embedding(edges).detach().split([300, 120])
    assert ndcg(data, model) == ndcg(data, best_unseen(users @ items.T, data))
    assert model.training


def test_frames_go_by_their_ids():
    train = pd.DataFrame({"user": ["ann", "bob", "bob"], "item": ["a", "b", "c"]})
    test = pd.DataFrame({"user": ["ann", "bob"], "item": ["c", "a"]})
    users = pd.DataFrame({"e": [-1.0, 5.0, 1.0]}, ["bob", "stranger", "ann"])
    items = pd.DataFrame({"e": [2.0, 1.0, 3.0, 0.0]}, ["c", "b", "a", "unknown"])
    for source in (users, items), users @ items.T:
        with pytest.warns(UserWarning, match=r"Unknown users .*: 1\."):
            result = audit(train, test, {"m": source}, k=2)
        assert result.per_user["mrr"].tolist() == [1, 0.5]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SCORES.T, "a row for each of the 300 users"),
        (SCORES[:, :20], "lists must be integers"),
        ((ITEMS, USERS), "a row for each of the 300 users"),
        ((USERS, ITEMS[:, :2]), "tables of one width"),
        ((USERS * torch.nan, ITEMS), "NaN"),
        (pd.DataFrame(SCORES.numpy(), [0] * 300), "several rows"),
    ],
)
def test_tables_that_do_not_fit(data, source, message):
    with pytest.raises(InputError, match=message):
        ndcg(data, source)

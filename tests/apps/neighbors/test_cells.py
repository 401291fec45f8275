import pytest
import torch
from torch.nn.functional import normalize

from tests.clicks import FIXED, clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.neighbors import cells
from torch_geometric_cagcn.apps.neighbors.cells import Cells
from torch_geometric_cagcn.apps.recommender import model as models
from torch_geometric_cagcn.ops.csr import Csr


@pytest.fixture(autouse=True)
def small_cells(monkeypatch):
    for name, value in ("CELL_SIZE", 4), ("MIN_SCORED", 12), ("_ROWS_PER_CLUSTER", 8):
        monkeypatch.setattr(cells, name, value)


def clustered(count, seed):
    draws = torch.Generator().manual_seed(seed)
    return normalize(
        torch.eye(10)[torch.arange(count) % 10]
        + torch.rand(count, 10, generator=draws) / 4
    )


def test_lists_are_exact_within_the_best_cells_and_near_those_of_all(device):
    x, table = clustered(70, 0), clustered(1001, 1)
    is_hidden = torch.rand(70, 1001, generator=torch.Generator().manual_seed(2)) < 0.2
    is_hidden[0] = (x[0] @ table.T) > 0.4  # All of its best cells.
    hidden = Csr.from_edges(is_hidden.nonzero().T, (70, 1001))[0].to(device)
    index = Cells.of(table.to(device))
    items, scores = (each.cpu() for each in index.top(x.to(device), 5, hidden))

    groups = index.order.cpu().long().split(index.ptr.diff().tolist())
    means = torch.stack([table[group].mean(0) for group in groups])
    exact = (x @ table.T).masked_fill(is_hidden, -torch.inf)
    for row in range(1, 70):
        scored = torch.cat([groups[at] for at in (means @ x[row]).topk(15).indices])
        assert_close(scores[row], exact[row, scored].topk(5).values)
    assert_close(scores, exact.gather(1, items))
    assert items[0].equal(exact[0].topk(5).indices)
    assert (
        scores >= exact.topk(5).values[:, -1:] - 1e-6
    ).float().mean() > 0.6  # By chance, 0.06.


@pytest.mark.usefixtures("kept_second_stage")
def test_a_bounded_model_saves_its_cells_and_ranks_in_any_order(monkeypatch, tmp_path):
    monkeypatch.setattr(cells, "SCORED_PER_RESULT", 1)
    model = Recommender(num_neighbors=20, num_candidates=20, **FIXED).fit(clicks())
    assert model._state.model.blend.embeddings.cells is not None
    lists = model.recommend(k=5)
    model.save(tmp_path)
    monkeypatch.setattr(models, "_USERS_PER_BATCH", 7)
    again = Recommender.load(tmp_path).recommend(k=5)
    assert again[["user", "item"]].equals(lists[["user", "item"]])

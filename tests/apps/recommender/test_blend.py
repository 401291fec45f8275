import torch

from tests.clicks import clicks
from tests.graphs import assert_close
from torch_geometric_cagcn.apps.recommender.blend import Blend
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.config.scorers import EmbeddingConfig
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.log import Log


def test_two_trained_scorers_work_side_by_side():
    log = Log.from_rows(read_interactions(clicks()), None, False, False)
    (num_users, num_items), shares = log.size, torch.tensor([0.3, 0.7])
    scorers, expected = {}, 0
    for width, share in zip((3, 5), shares, strict=True):
        table = torch.randn(sum(log.size), width, generator=torch.manual_seed(width))
        config = EmbeddingConfig(embedding_dim=width, num_layers=0)
        scorers[f"{width} wide"] = EmbeddingScorer.fit(
            Graph(log), config, {"table": table}
        )
        scores = table[:num_users] @ table[num_users:].T
        unseen = scores.index_put(tuple(log.edge_index), torch.tensor(-torch.inf))
        expected += share * scores / unseen.topk(20).values.abs().mean(1, keepdim=True)
    users = Users(log, torch.arange(num_users), torch.ones(num_users, dtype=torch.bool))
    blend = Blend(scorers, shares, num_items)
    items, totals = blend.top_k(users, num_items, Rules(exclude_seen=False))
    assert_close(totals, expected.gather(1, items), atol=1e-5)

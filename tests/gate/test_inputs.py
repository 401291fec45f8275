import numpy as np
import torch

from tests import oracle
from tests.graphs import assert_close, random_pairs
from torch_geometric_cagcn.gate import inputs
from torch_geometric_cagcn.ops.csr import Csr


def test_cir_sees_an_even_sample_of_a_hubs_edges(device, monkeypatch):
    monkeypatch.setattr(inputs, "MAX_DEGREE", 20)
    edges = random_pairs(60, 12, density=0.15)
    edges = torch.cat(
        [edges, torch.stack([torch.arange(60), torch.full((60,), 12)])], dim=1
    )
    pairs = Csr.from_edges(edges.to(device), (60, 13))[0]
    found = inputs.Edges(pairs).inputs("cir")

    thinned = edges[:, (edges[1] < 12) | (edges[0] % 3 == 0)]
    a = oracle.bipartite_adjacency(thinned, 60, 13)
    ends = zip(pairs.row.tolist(), pairs.col.tolist(), strict=True)
    expected = np.array([oracle.pair_features(a, u, 60 + i) for u, i in ends])
    assert_close(found[:, 6:], np.log(expected + inputs.CIR_FLOOR), atol=1e-4)
    assert_close(found[:, 1].max().exp(), 60.0)

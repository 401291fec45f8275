"""A PyG pipeline and a plain PyTorch loop.

python examples/pipeline.py [FILE]

Without a file of interactions it runs on synthetic data.
"""

import argparse

import torch
import torch_geometric.transforms as T

from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.data import (
    RandomUserSplit,
    read_interactions,
    synthetic_graph,
)
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops import NegativeSampler

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
file = parser.parse_args().file
data = read_interactions(file).to_data() if file else synthetic_graph(500, 800, 10_000)
size = data["user"].num_nodes, data["item"].num_nodes
pipeline = T.Compose([RandomUserSplit(num_val=0, num_test=0.2), AddCIRWeights(L=2)])
train, _, test = pipeline(data)

torch.manual_seed(0)
model = CAGCN(*size, embedding_dim=32)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
edge_index = train["user", "to", "item"].edge_index
sample = NegativeSampler(edge_index, size)

for _ in range(20):
    for batch in torch.randperm(edge_index.size(1)).split(2048):
        users, liked = edge_index[:, batch]
        items = torch.cat([liked, sample(users)])
        scores = model(train, torch.stack([users.repeat(2), items]))
        optimizer.zero_grad()
        model.recommendation_loss(*scores.chunk(2), users, items).backward()
        optimizer.step()

lists, _ = model.recommend(test, k=20)
recall = ranking_metrics(lists, test).mean()["recall@20"]
print(f"{file or 'Synthetic data'}: Recall@20 {recall:.3f}")

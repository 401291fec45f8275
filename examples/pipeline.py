"""A PyG pipeline and a plain PyTorch loop, on synthetic data."""

import torch
import torch_geometric.transforms as T

from torch_geometric_cagcn import CAGCN, AddCIRWeights
from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.ops import NegativeSampler

torch.manual_seed(0)
size = 500, 800
pipeline = T.Compose([RandomUserSplit(num_val=0, num_test=0.2), AddCIRWeights(L=2)])
train, _, test = pipeline(synthetic_graph(*size, num_edges=10_000))

model = CAGCN(*size, embedding_dim=32)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
edge_index = train["user", "to", "item"].edge_index
sample = NegativeSampler(edge_index, size)

for _ in range(20):
    for batch in torch.randperm(edge_index.size(1)).split(2048):
        users, liked = edge_index[:, batch]
        items = torch.cat([liked, sample(users)])
        positive, negative = model(train, torch.stack([users.repeat(2), items])).chunk(
            2
        )
        optimizer.zero_grad()
        model.recommendation_loss(positive, negative, users, items).backward()
        optimizer.step()

lists, _ = model.recommend(test, k=20)
print(
    f"Synthetic data: Recall@20 {ranking_metrics(lists, test).mean()['recall@20']:.3f}"
)

"""Mini-batches from LinkNeighborLoader, on synthetic data. It needs the extra `sparse`.

A sampled subgraph has the wrong degrees, so the weights are fused once, over the whole
graph, and the layers take them as they are.
"""

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.loader import LinkNeighborLoader

from torch_geometric_cagcn import AddCIRWeights, CAGCNConv, cagcn_norm
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.nn import bpr_loss
from torch_geometric_cagcn.ops import NegativeSampler

torch.manual_seed(0)
num_users, num_items = 500, 800
interactions = synthetic_graph(num_users, num_items, 10_000)
graph = AddCIRWeights()(interactions.to_homogeneous())
edge_index, weight = cagcn_norm(graph.edge_index, graph.edge_weight, graph.num_nodes)
graph = Data(edge_index=edge_index, edge_weight=weight, num_nodes=graph.num_nodes)

embedding = torch.nn.Embedding(graph.num_nodes, 32)
torch.nn.init.xavier_uniform_(embedding.weight)
conv = CAGCNConv(normalize=False)
optimizer = torch.optim.Adam(embedding.parameters(), lr=0.01)
pairs = interactions["user", "to", "item"].edge_index
sample = NegativeSampler(pairs, (num_users, num_items))


def scores(batch: Data) -> Tensor:
    layers = [embedding(batch.n_id)]
    for _ in range(2):
        layers.append(conv(layers[-1], batch.edge_index, batch.edge_weight))
    users, items = torch.stack(layers).mean(0)[batch.edge_label_index]
    return (users * items).sum(1)


for epoch in range(1, 6):
    users, liked = pairs[:, torch.randperm(pairs.size(1))]
    # Each liked item is followed by a sampled one, so that a batch holds whole pairs.
    items = torch.stack([liked, sample(users)], dim=1).flatten() + num_users
    labels = torch.stack([users.repeat_interleave(2), items])
    loader = LinkNeighborLoader(
        graph, [20, 20], edge_label_index=labels, batch_size=2048
    )
    for batch in loader:
        optimizer.zero_grad()
        loss = bpr_loss(*scores(batch).view(-1, 2).T)
        loss.backward()
        optimizer.step()
    print(f"Synthetic data, epoch {epoch}: loss {loss.item():.3f}")

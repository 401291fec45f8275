"""A plain loop for PyG's LightGCN, with one name changed and the CIR weights passed.

python examples/light_cagcn.py [FILE]

Without a file of interactions it runs on synthetic data.
"""

import argparse

import torch

from torch_geometric_cagcn import AddCIRWeights, LightCAGCN
from torch_geometric_cagcn.data import (
    RandomUserSplit,
    read_interactions,
    synthetic_graph,
)
from torch_geometric_cagcn.metrics import ranking_metrics

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
file = parser.parse_args().file
data = read_interactions(file).to_data() if file else synthetic_graph(300, 400, 6000)
train, _, test = RandomUserSplit(num_val=0, num_test=0.2)(data)
graph = AddCIRWeights()(train.to_homogeneous(edge_attrs=[]))
edge_index, weight = graph.edge_index, graph.edge_weight
num_users = data["user"].num_nodes
pairs = edge_index[:, edge_index[0] < num_users]

torch.manual_seed(0)
model = LightCAGCN(graph.num_nodes, embedding_dim=32, num_layers=2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(20):
    for batch in torch.randperm(pairs.size(1)).split(2048):
        other = torch.randint(num_users, graph.num_nodes, batch.shape)
        labels = torch.cat([pairs[:, batch], torch.stack([pairs[0, batch], other])], 1)
        optimizer.zero_grad()
        positive, negative = model(edge_index, labels, weight).chunk(2)
        model.recommendation_loss(positive, negative, labels.unique()).backward()
        optimizer.step()

# As in PyG, `recommend` keeps a user's own items, so these lists hide them by hand.
embedding, lists = model.get_embedding(edge_index, weight).detach(), []
for users in torch.arange(num_users).split(1024):
    scores = embedding[users] @ embedding[num_users:].T
    user, item = pairs[:, torch.isin(pairs[0], users)]
    scores[user - users[0], item - num_users] = -torch.inf
    lists.append(scores.topk(min(20, scores.size(1))).indices)
recall = ranking_metrics(torch.cat(lists), test).mean()["recall@20"]
print(f"{file or 'Synthetic data'}: Recall@20 {recall:.3f}")

"""CAGCN on mini-batches from LinkNeighborLoader. It needs the extra `sparse`.

python examples/neighbor_loader.py [FILE]

Without a file of interactions it runs on synthetic data. A sampled subgraph has the
wrong degrees, so the weights are fused once, over the whole graph, and each batch's
are scaled up for the neighbours that it lacks.
"""

import argparse

import torch
import torch_geometric.transforms as T
from torch_geometric.loader import LinkNeighborLoader

from torch_geometric_cagcn import CAGCN, AddCIRWeights, CAGCNNorm, ScaleSampledEdges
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
steps = [
    RandomUserSplit(num_val=0, num_test=0.2),
    AddCIRWeights(),
    CAGCNNorm(gamma=1.0),
]
train, _, test = T.Compose(steps)(data)

torch.manual_seed(0)
size = data["user"].num_nodes, data["item"].num_nodes
model = CAGCN(*size, embedding_dim=32, num_layers=2, normalize=False)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
loader = LinkNeighborLoader(
    train,
    num_neighbors=[20, 20],
    edge_label_index=("user", "to", "item"),
    neg_sampling="triplet",
    batch_size=1024,
    shuffle=True,
    transform=ScaleSampledEdges(train),
)

for _ in range(10):
    for batch in loader:
        user, item = batch["user"], batch["item"]
        items = torch.cat([item.dst_pos_index, item.dst_neg_index])
        scores = model(batch, torch.stack([user.src_index.repeat(2), items]))
        # Pairs are in the batch's numbering, and the penalty in the whole graph's.
        penalised = user.n_id[user.src_index], item.n_id[items]
        optimizer.zero_grad()
        model.recommendation_loss(*scores.chunk(2), *penalised).backward()
        optimizer.step()

lists, _ = model.recommend(test, k=20)
recall = ranking_metrics(lists, test).mean()["recall@20"]
print(f"{file or 'Synthetic data'}: Recall@20 {recall:.3f}")

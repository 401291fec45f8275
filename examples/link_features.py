"""A small, untuned link predictor with and without CIR features.

python examples/link_features.py [FILE]

Without a file of interactions it runs on synthetic data.
"""

import argparse

import torch
import torch_geometric.transforms as T
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data, HeteroData
from torch_geometric.nn import MLP, GraphSAGE

from torch_geometric_cagcn import AddCIRFeatures
from torch_geometric_cagcn.data import read_interactions, synthetic_graph

TO, REV = ("user", "to", "item"), ("item", "rev_to", "user")


class LinkPredictor(torch.nn.Module):
    def __init__(self, num_nodes: int, with_cir: bool) -> None:
        super().__init__()
        self.with_cir = with_cir
        self.embedding = torch.nn.Embedding(num_nodes, 16)
        torch.nn.init.normal_(self.embedding.weight, std=0.1)
        self.encoder = GraphSAGE(16, 16, num_layers=2)
        self.decoder = MLP([16 + with_cir * len(AddCIRFeatures.columns), 32, 1])

    def forward(self, data: Data) -> Tensor:
        x = self.encoder(self.embedding.weight, data.edge_index)
        source, target = data.edge_label_index
        pairs = x[source] * x[target]
        if self.with_cir:  # Most terms are tiny, so their logarithms are easier to use.
            pairs = torch.cat([pairs, (data.edge_label_attr + 0.01).log()], dim=1)
        return self.decoder(pairs)[:, 0]


def auc(model: LinkPredictor, data: Data) -> float:
    """The chance that a true pair outscores a false one."""
    with torch.no_grad():
        scores, is_true = model.eval()(data), data.edge_label == 1
    false = scores[~is_true].sort().values
    return float(torch.searchsorted(false, scores[is_true]).float().mean()) / len(false)


def as_one_graph(data: HeteroData) -> Data:
    """Numbers the items after the users."""
    store, shift = data[TO], torch.tensor([[0], [data["user"].num_nodes]])
    edges = store.edge_index + shift
    return Data(
        edge_index=torch.cat([edges, edges.flip(0)], dim=1),
        edge_label_index=store.edge_label_index + shift,
        edge_label=store.edge_label,
        num_nodes=data.num_nodes,
    )


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
file = parser.parse_args().file
graph = read_interactions(file).to_data() if file else synthetic_graph(400, 600, 8_000)
torch.manual_seed(0)
# The supervised pairs are kept out of message passing, which the encoder needs.
split = T.RandomLinkSplit(disjoint_train_ratio=0.3, edge_types=TO, rev_edge_types=REV)
train, val, test = (AddCIRFeatures()(as_one_graph(part)) for part in split(graph))

for with_cir in (False, True):
    model = LinkPredictor(graph.num_nodes, with_cir)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    results = []
    for _ in range(60):
        optimizer.zero_grad()
        scores = model.train()(train)
        binary_cross_entropy_with_logits(scores, train.edge_label).backward()
        optimizer.step()
        results.append((auc(model, val), auc(model, test)))
    _, test_auc = max(results, key=lambda pair: pair[0])  # Chosen on validation pairs.
    name = "With" if with_cir else "Without"
    print(f"{name} CIR features: test AUC {test_auc:.3f}")

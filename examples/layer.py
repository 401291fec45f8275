"""CAGCNConv in the place of LGConv, in a model of your own.

python examples/layer.py [FILE]

Without a file of interactions it runs on synthetic data.
"""

import argparse

import torch
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import LGConv

from torch_geometric_cagcn import AddCIRWeights, CAGCNConv
from torch_geometric_cagcn.data import read_interactions, synthetic_graph


class Encoder(torch.nn.Module):
    def __init__(self, num_nodes: int, layer: type[torch.nn.Module]) -> None:
        super().__init__()
        self.embedding = torch.nn.Embedding(num_nodes, 32)
        self.convs = torch.nn.ModuleList(layer() for _ in range(2))

    def forward(self, data: Data) -> Tensor:
        layers = [self.embedding.weight]
        for conv in self.convs:
            layers.append(conv(layers[-1], data.edge_index, data.edge_weight))
        return torch.stack(layers).mean(0)


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
file = parser.parse_args().file
data = read_interactions(file).to_data() if file else synthetic_graph(500, 800, 10_000)
data = data.to_homogeneous()
for layer, graph in ((LGConv, data), (CAGCNConv, AddCIRWeights()(data))):
    print(layer.__name__, Encoder(data.num_nodes, layer)(graph).shape)

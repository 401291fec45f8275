"""Predicts the links of an undirected graph, and lists one node's likeliest new ones.

python examples/link_prediction.py [FILE]

Without a file of pairs it runs on a synthetic graph of communities.
"""

import argparse

import numpy as np
import torch
import torch_geometric.transforms as T
from torch_geometric.data import Data
from torch_geometric.utils import stochastic_blockmodel_graph

from torch_geometric_cagcn import LinkPredictor
from torch_geometric_cagcn.metrics import link_metrics

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?", help="two node numbers a line, counted from 0")
file = parser.parse_args().file
torch.manual_seed(0)
if file:
    edges = torch.from_numpy(np.loadtxt(file, np.int64)).T
else:
    edges = stochastic_blockmodel_graph([20] * 15, 0.3 * torch.eye(15) + 0.002)
data = T.ToUndirected()(Data(edge_index=edges, num_nodes=int(edges.max()) + 1))
train, _, test = T.RandomLinkSplit(num_val=0, num_test=0.2, is_undirected=True)(data)

predictor = LinkPredictor().fit(train)
scores, is_edge = predictor.predict(test.edge_label_index), test.edge_label > 0
found = link_metrics(scores[is_edge], scores[~is_edge], k=20)
print(", ".join(f"{name} {value:.3f}" for name, value in found.items()))

nodes, _ = predictor.top_k(torch.tensor([0]), k=5)
print("The likeliest new links of node 0:", nodes[0].tolist())

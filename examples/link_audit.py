"""How much of a link predictor's AUC is degree? Audits a small GCN of your own.

python examples/link_audit.py [FILE] [--out DIR]

Without a file of pairs it runs on a synthetic graph that has nothing to learn but its
degrees.
"""

import argparse

import numpy as np
import torch
import torch_geometric.transforms as T
from torch.nn.functional import binary_cross_entropy_with_logits
from torch_geometric.data import Data
from torch_geometric.nn import GCN

from torch_geometric_cagcn.analysis import audit_links
from torch_geometric_cagcn.data import sample_non_edges

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?", help="two node numbers a line, counted from 0")
parser.add_argument("--out", help="a folder for the report")
args = parser.parse_args()
torch.manual_seed(0)
if args.file:
    edges = torch.from_numpy(np.loadtxt(args.file, np.int64)).T
else:
    edges = (600 * torch.rand(2, 4000) ** 3).long()
data = T.ToUndirected()(Data(edge_index=edges, num_nodes=int(edges.max()) + 1))
train, _, test = T.RandomLinkSplit(num_val=0, num_test=0.2, is_undirected=True)(data)

x, model = torch.randn(data.num_nodes, 16), GCN(16, 16, num_layers=2)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
true = train.edge_label_index[:, train.edge_label > 0]
for epoch in range(40):
    false = sample_non_edges(train, true.size(1), by="uniform", seed=epoch)
    z, (source, target) = model(x, train.edge_index), torch.cat([true, false], dim=1)
    labels = (torch.arange(len(source)) < true.size(1)).float()
    optimizer.zero_grad()
    binary_cross_entropy_with_logits((z[source] * z[target]).sum(1), labels).backward()
    optimizer.step()

result = audit_links(test, {"GCN": model(x, train.edge_index)})
print(result.links.scores.to_string(index=False, float_format="{:.3f}".format))
if args.out:
    result.save(args.out)

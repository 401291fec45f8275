"""Plants random edges in a graph, and finds them again by their CIR.

python examples/false_edges.py [FILE] [--figure gate.png]

Without a file of interactions it runs on synthetic data.
"""

import argparse

import torch
from torch import Tensor

from torch_geometric_cagcn import AddCIRFeatures, AddCIRWeights, CIRGate
from torch_geometric_cagcn.analysis import plot_gate
from torch_geometric_cagcn.data import (
    interaction_graph,
    read_interactions,
    synthetic_graph,
)

TO, REV = ("user", "to", "item"), ("item", "rev_to", "user")

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
parser.add_argument("--figure", help="a file for the plot of what the gate learns")
args = parser.parse_args()
if args.file:
    graph = read_interactions(args.file).to_data()
else:
    graph = synthetic_graph(400, 600, 8_000)

# A false edge joins the ends of two random edges, so degrees do not give it away.
true, size = graph[TO].edge_index, (graph["user"].num_nodes, graph["item"].num_nodes)
torch.manual_seed(0)
false = true.gather(1, torch.randint(true.size(1), (2, true.size(1) // 20))).unique(
    dim=1
)
is_new = ~torch.isin(false[0] * size[1] + false[1], true[0] * size[1] + true[1])
users, items = edges = torch.cat([true, false[:, is_new]], dim=1)
noisy = interaction_graph(edges, *size)
degree_weight = (users.bincount()[users] * items.bincount()[items]).rsqrt()


def auc(trust: Tensor) -> float:
    """The chance that a true edge is trusted more than a false one."""
    of_true, of_false = trust.tensor_split([true.size(1)])
    below = torch.searchsorted(of_false.sort().values, of_true)
    return float(below.float().mean()) / len(of_false)


weighted = AddCIRWeights()(noisy)
found = {"Published CIR": auc(weighted[TO].edge_weight * weighted[REV].edge_weight)}

# Published CIR counts the edge's own paths. These features, the gate's inputs, do not.
noisy[TO].edge_label_index = edges
described = AddCIRFeatures(attr_name="edge_attr")(noisy)[TO]
columns = dict(zip(AddCIRFeatures.columns, described.edge_attr.T, strict=True))
found["CIR without the edge"] = auc(columns["item_top3"] * columns["user_top3"])

# The gate is not told of false edges. It only learns which edges help to rank.
gate = CIRGate().fit(noisy)
found["The gate's factor"] = auc(gate(noisy)[TO].edge_weight / degree_weight)
for name, value in found.items():
    print(f"{name}: AUC {value:.3f}")
if args.figure:
    plot_gate(gate, noisy).savefig(args.figure, dpi=100)

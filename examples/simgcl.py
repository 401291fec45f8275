"""A model and a loss of your own: SimGCL (Yu et al., SIGIR 2022), which adds to BPR a
contrast between two noisy views of each node.

python examples/simgcl.py [FILE]

Without a file of interactions it runs on synthetic data.
"""

import argparse
import tempfile

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize
from torch_geometric.data import HeteroData

from torch_geometric_cagcn import CAGCNConv, Recommender
from torch_geometric_cagcn.data import read_interactions, synthetic_graph
from torch_geometric_cagcn.nn import bpr_loss
from torch_geometric_cagcn.training import Trainer, TrainSettings


class SimGCL(torch.nn.Module):
    def __init__(self, num_users: int, num_items: int) -> None:
        super().__init__()
        self.users = torch.nn.Parameter(torch.empty(num_users, 32))
        self.items = torch.nn.Parameter(torch.empty(num_items, 32))
        self.conv = CAGCNConv(gamma=0)  # LightGCN's weights.
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for table in (self.users, self.items):
            torch.nn.init.xavier_uniform_(table)

    def get_embedding(self, data: HeteroData, noise: float = 0) -> list[Tensor]:
        x, layers = (self.users, self.items), []
        for _ in range(2):
            users = self.conv(x[::-1], data["item", "user"].edge_index)
            items = self.conv(x, data["user", "item"].edge_index)
            x = tuple(perturbed(side, noise) for side in (users, items))
            layers.append(x)
        return [torch.stack(side).mean(0) for side in zip(*layers, strict=True)]


def perturbed(x: Tensor, noise: float) -> Tensor:
    return x + noise * x.sign() * normalize(torch.rand_like(x)) if noise else x


def simgcl_loss(
    model: SimGCL, data: HeteroData, pairs: Tensor, other: Tensor
) -> Tensor:
    users, items = model.get_embedding(data)
    loss = bpr_loss(
        *(torch.linalg.vecdot(users[pairs[0]], items[i]) for i in (pairs[1], other))
    )
    views = [model.get_embedding(data, noise=0.1) for _ in range(2)]
    for side, nodes in enumerate(pairs):
        first, second = (normalize(view[side][nodes.unique()]) for view in views)
        itself = torch.arange(len(first), device=first.device)
        loss = loss + 0.02 * cross_entropy(first @ second.T / 0.2, itself)
    return loss


parser = argparse.ArgumentParser(description=__doc__.split("\n\n")[0])
parser.add_argument("file", nargs="?")
file = parser.parse_args().file
data = read_interactions(file).to_data() if file else synthetic_graph(200, 300, 4000)
schedule = {"lr": 0.02, "epochs": 10}

# The trainer validates, stops early and refits.
model = SimGCL(data["user"].num_nodes, data["item"].num_nodes)
history = Trainer(model, TrainSettings(**schedule), loss=simgcl_loss).fit(data)
recall = max(record.get("recall@20", 0) for record in history)
print(f"{file or 'Synthetic data'}: validation Recall@20 {recall:.3f}")

# As a recommender: its file holds the embeddings, so serving needs none of this code.
options = {"loss": simgcl_loss}
recommender = Recommender(module=SimGCL, trainer_options=options, **schedule)
recommender.fit(file or data, test_size=0.2)
print(recommender.audit())
with tempfile.TemporaryDirectory() as folder:
    recommender.save(folder)
    served = Recommender.load(folder)
print(served.recommend(served.user_ids[0], k=5))

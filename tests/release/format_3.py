"""The synthetic jobs behind the fixtures of release 0.3, and the questions put to them.

Their logs and graphs come from arithmetic alone, so that they never change.
"""

import pandas as pd
import torch
from torch_geometric.data import Data
from torch_geometric.utils import to_undirected

from tests.release import format_2
from tests.release.jobs import FIXTURES as ALL_FIXTURES

FIXTURES = ALL_FIXTURES / "format-3"
_SMALL = {"embedding_dim": 4, "epochs": 4, "eval_every": 2, "k": 5, "num_negatives": 16}
_SMALL |= {"num_val": 0.25}  # So that a second stage has enough users.
CATALOGUE = pd.DataFrame(
    {
        "item": [f"i{item}" for item in range(64)],  # The last four are cold.
        "title": [f"{('tea', 'socks', 'hose')[n // 22]} no{n}" for n in range(64)],
        "category": [f"shelf {item % 4}" for item in range(64)],
        "price": [1.5 + item * 37 % 101 for item in range(64)],
    }
)
TIMED, UNTIMED = format_2.log(), format_2.log(is_timed=False)
_RATED = TIMED.assign(rating=1 + TIMED.index * 13 % 7 % 5)
_KINDS = ("view", "view", "cart", "purchase", "view", "purchase", "view")
_EVENTS = TIMED.assign(event=[_KINDS[row % 7] for row in TIMED.index])

# The arguments of `Recommender`, its log, and further arguments of `fit`. All got the
# categories of format 2.
JOBS = {
    "content": (_SMALL, _RATED, {"items": CATALOGUE}),  # Then it forgot FORGOTTEN.
    "events": (_SMALL | {"repeats": True}, _EVENTS, {"target_events": "purchase"}),
    "gates": (_SMALL | {"path_gate": True, "gate": "cir"}, UNTIMED, {}),
    "bounded": (_SMALL | {"num_neighbors": 10}, UNTIMED, {}),
    "module": (format_2.JOBS["module"][0], UNTIMED, {}),
}
FAST_JOB = {"preset": "fast", "embedding_dim": 4}
FORGOTTEN = "u50"
LINK_JOBS = ("plain", "content")


def link_graph(job):
    """A ring of 120 nodes with chords. With content, it is dense and has words."""
    nodes = torch.arange(120)
    steps = range(1, 13) if job == "content" else (1, 2, 5)
    edges = torch.cat([torch.stack([nodes, (nodes + s) % 120]) for s in steps], dim=1)
    edges = edges[:, torch.arange(edges.size(1)) % 7 > 0]
    data = Data(edge_index=to_undirected(edges), num_nodes=120)
    if job == "content":
        data.x = ((torch.arange(150) - nodes[:, None]) % 150 < 6).float()
    return data


def link_answers(predictor, targets=(1, 60, 15, 44)):
    nodes, scores = predictor.top_k(torch.tensor([0, 14, 77]), k=3)
    pairs = torch.tensor([[0, 0, 14, 30], targets])
    return {
        "nodes": nodes.flatten().tolist(),
        "top": scores.flatten().tolist(),
        "pairs": predictor.predict(pairs).tolist(),
    }

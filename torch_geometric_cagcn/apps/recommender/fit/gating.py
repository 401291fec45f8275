"""Fitting gates to a first stage's paths and embeddings."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.apps.recommender.fit.learners import EmbeddingLearner
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.gate.inputs import INPUTS, Edges
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.gate.paths import fit_to_paths
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.paths import popularity_boost
from torch_geometric_cagcn.transforms import CIRGate
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

_PATH_EFFORT = 0.4  # A second stage makes up for the rest.


class CosineCAGCN(CAGCN):
    """Its inner products are cosines times each item's ``boost``."""

    boost: Tensor

    def get_embedding(self, data: HeteroData) -> tuple[Tensor, Tensor]:
        users, items = super().get_embedding(data)
        return normalize(users), normalize(items) * self.boost[:, None]


@torch.inference_mode(False)
@torch.no_grad()
def gate_for_paths(stage: Stage, settings: Settings) -> GateNetwork:
    graph, network = stage.graph, GateNetwork(len(INPUTS["cir"]))
    effort = _PATH_EFFORT if settings.rerank else 1.0

    def train() -> None:
        edges = Edges(graph.pairs)
        fit_to_paths(network, edges, "cir", settings.seed, graph.progress, effort)

    network.to(graph.device, torch.float32).requires_grad_(False)
    graph.cluster.train_once(network, train)
    return network


def gate_for_table(
    stage: Stage, trained: dict[str, Weights], fold: Fold, settings: Settings
) -> tuple[GateNetwork | None, dict[str, Any]]:
    """A gate for the table that was ``trained`` on the fold's past, if it passes its
    check; and that check. In a cluster, the first rank decides.
    """
    if "embeddings" not in trained:
        warn(f"{argument('gate')} has no effect without validated embeddings")
        return None, {"kept": False, "users": 0}
    graph, size = stage.graph, stage.graph.log.size
    learner = EmbeddingLearner(graph, settings)
    kind = CAGCN if settings.popularity is None else CosineCAGCN
    shape = settings.embedding_dim, settings.num_layers
    model = kind(*size, *shape, settings.gamma, settings.fusion)
    model = model.to(graph.device).float()
    table = learner.for_scorer(trained["embeddings"])["table"]
    model.load_state_dict({"embedding.weight": table})
    if settings.popularity is not None:
        model.boost = popularity_boost(graph.pairs, settings.popularity)

    targets = fold.targets(repeats=False)
    is_known = (targets.row < size[0]) & (targets.col < size[1])
    pairs = targets.edge_index[:, is_known]
    data = learner.add_weights(graph.log.to_data().to(graph.device))
    val, embed = model.for_gate(data)
    val[USER_TO_ITEM].edge_label_index = pairs
    gate = CIRGate(settings.gate, settings.seed, progress=graph.progress)
    network = gate.fit(val, embed, settings.k).network.requires_grad_(False)
    graph.cluster.copy_from(0, network)
    check = graph.cluster.of_first(gate.check)
    return (network if check["kept"] else None), check

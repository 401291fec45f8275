"""Rough costs of a run, from the degrees of its graph, which scale the search.

No clock is read here, so the same data and seed give the same search on any machine.
"""

import logging
from dataclasses import replace

import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.settings import Settings

logger = logging.getLogger(__name__)

# A step is about one read from the processor's cache; a laptop makes 1e9 a second.
_SEARCH_STEPS = 1.2e11
_PATH_STEPS = 2e11
_JACCARD_STEPS = 2e10


class Cost:
    def __init__(self, data: HeteroData) -> None:
        self._edges = user, item = data[USER_TO_ITEM].edge_index.cpu()
        self._users = user.bincount(minlength=data["user"].num_nodes).double()
        self._items = item.bincount(minlength=data["item"].num_nodes).double()

    def affordable_runs(self, settings: Settings) -> int:
        """How many sets of embeddings a search may train."""
        edges, nodes = self._edges.size(1), len(self._users) + len(self._items)
        product = (4 * edges * settings.num_layers + 40 * nodes) / 10
        if settings.loss == "bpr":
            epoch = product * edges / settings.batch_size
        else:
            logits = len(self._users) * settings.num_negatives / 16
            epoch = product * settings.steps_per_epoch + logits
        run = epoch * settings.embedding_dim * settings.epochs
        return max(int(_SEARCH_STEPS / run), 1)

    def is_cir_cheap(self, settings: Settings) -> bool:
        """Whether the search may try this metric. One that was asked for is run."""
        if settings.metric != "jc" or "metric" not in settings.tune:
            return True
        steps = self._users.square().sum() + self._items.square().sum()
        return float(steps) <= _JACCARD_STEPS

    def without_costly_parts(self, settings: Settings) -> Settings:
        """Leaves out what the search was free to choose, but is too slow here."""
        if not self.is_cir_cheap(settings):
            settings = replace(settings, metric="sc")
        # Sharpening crosses all edges twice for each user, but for many users at once.
        if len(self._users) * self._edges.size(1) / 2 > _PATH_STEPS:
            settings = _untuned(settings, "path_sharpen")
        if "blend" in settings.tune and self._path_steps() > _PATH_STEPS:
            logger.warning(
                "This graph is too large for the path score; --blend forces it"
            )
            settings = replace(_untuned(settings, "blend"), blend=0.0)
        return settings

    def _path_steps(self) -> float:
        """To score every user: their items' users' items, and all edges at most."""
        (user, item), users, items = self._edges, self._users, self._items
        per_item = torch.zeros_like(items).index_add_(0, item, users[user])
        per_user = torch.zeros_like(users).index_add_(0, user, per_item[item])
        return float(per_user.clamp(max=len(user)).sum()) + len(users) * len(items)


def _untuned(settings: Settings, name: str) -> Settings:
    return replace(settings, tune=tuple(each for each in settings.tune if each != name))

"""How the scorers that learn by gradient are trained, and what they get of it."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.module import UserModule
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.training import Trainer
from torch_geometric_cagcn.training.objective import FusedGraph, is_plain_cagcn
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.utils.relations import ITEM_TO_USER, USER_TO_ITEM


@dataclass(frozen=True)
class Learner(ABC):
    graph: Graph
    settings: Settings
    module: UserModule | None = None

    @abstractmethod
    def begin(self, start: Weights | None = None) -> tuple[Trainer, TrainState]:
        """A trainer, and its state before the first step."""

    @abstractmethod
    def for_scorer(self, trained: Weights) -> Weights:
        """What the scorer is fitted from, given the weights of a training state."""

    def training_data(self, trainer: Trainer) -> Any:
        return trainer.transform(self.graph.log.to_data().to(self.graph.device))

    def add_weights(self, data: HeteroData) -> HeteroData:
        """As ``AddCIRWeights``, from the ratios that the scorers share."""
        if self.settings.gamma:
            into_items, into_users = self.graph.ratios(self.settings)
            data[USER_TO_ITEM].edge_weight = into_items.contiguous()
            data[ITEM_TO_USER].edge_weight = into_users.contiguous()
        return data


class EmbeddingLearner(Learner):
    """In a cluster, each rank trains some columns of the table."""

    def begin(self, start: Weights | None = None) -> tuple[Trainer, TrainState]:
        settings, cluster = self.settings, self.graph.cluster
        width = settings.embedding_dim
        if width < cluster.size:
            raise InputError(
                f"{cluster.size} ranks cannot share {width} columns; raise "
                f"{argument('embedding_dim')}"
            )
        columns = cluster.columns(width)
        model = CAGCN(
            *self.graph.log.size,
            len(range(width)[columns]),
            settings.num_layers,
            settings.gamma,
            settings.fusion,
        )
        model = model.to(self.graph.device).float()
        progress = self.graph.progress
        trainer = Trainer(model, settings, self.add_weights, progress, cluster=cluster)
        if start is None:
            return trainer, trainer.start(width=width)
        with torch.no_grad():
            model.embedding.weight.copy_(start["table"][:, columns])
        return trainer, trainer.start(reset=False)

    def for_scorer(self, trained: Weights) -> Weights:
        own, width = trained["embedding.weight"], self.settings.embedding_dim
        return {"table": self.graph.cluster.all_columns(own, width)}

    def training_data(self, trainer: Trainer) -> Any:
        if not is_plain_cagcn(trainer.model):  # A global hook has to see its calls.
            return super().training_data(trainer)
        settings = self.settings
        matrix = self.graph.fused(settings, settings.gamma, settings.fusion)
        # A copy, so that the transpose that it caches does not outlive the run.
        return FusedGraph(self.graph.pairs, replace(matrix))


class ModuleLearner(Learner):
    """A user's own module always starts afresh, since only it knows its weights."""

    def begin(self, start: Weights | None = None) -> tuple[Trainer, TrainState]:
        settings = self.settings
        if self.module is None:
            raise InputError(
                f"These settings are those of a {settings.module_name}, whose code is "
                "not saved; pass it again as 'module'"
            )
        if self.graph.cluster.size > 1:
            raise InputError("A 'module' of your own trains in one process only")
        module, trainer_options = self.module
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            is_built = isinstance(module, torch.nn.Module)
            model = copy.deepcopy(module) if is_built else module(*self.graph.log.size)
        options: dict[str, Any] = {"transform": self.add_weights} | trainer_options
        trainer = Trainer(model, settings, progress=self.graph.progress, **options)
        trainer.model.to(self.graph.device)
        return trainer, trainer.start(reset=False)

    def for_scorer(self, trained: Weights) -> Weights:
        trainer, _ = self.begin()
        trainer.model.load_state_dict(trained)
        with torch.no_grad():
            data = self.training_data(trainer)
            users, items = trainer.model.eval().get_embedding(data)
        return {"users": users.detach().float(), "items": items.detach().float()}


LEARNERS: dict[str, type[Learner]] = {
    "embeddings": EmbeddingLearner,
    "module": ModuleLearner,
}

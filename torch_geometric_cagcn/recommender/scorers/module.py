"""Scores from the embeddings of a user's own torch module."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.scorers.base import Weights
from torch_geometric_cagcn.recommender.scorers.inner_products import (
    InnerProducts,
    apply_popularity,
)

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users
    from torch_geometric_cagcn.training import Trainer
    from torch_geometric_cagcn.training.state import TrainState


@dataclass(frozen=True, eq=False)
class ModuleScorer(InnerProducts):
    """Only the final embeddings are kept, so serving needs none of its code."""

    name = "module"
    refined = "popularity"
    is_trained = True

    @classmethod
    def share(cls, settings: "Settings") -> float:
        return float(settings.module_name is not None)

    @classmethod
    def trainer(
        cls, work: "Workspace", settings: "Settings"
    ) -> tuple["Trainer", "TrainState"]:
        import torch

        from torch_geometric_cagcn.training import Trainer

        module, options = work.options.module, work.options.trainer_options
        if module is None:
            raise InputError(
                f"These settings are those of a {settings.module_name}, whose code is "
                "not saved; pass it again as 'module'"
            )
        if work.cluster.size > 1:
            raise InputError("A 'module' of your own trains in one process only")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            is_built = isinstance(module, torch.nn.Module)
            model = copy.deepcopy(module) if is_built else module(*work.log.size)
        options = {"transform": work.transform(settings, settings.gamma)} | options
        trainer = Trainer(model, settings, progress=work.progress, **options)
        trainer.model.to(work.device)
        return trainer, trainer.start(reset=False)

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        import torch

        trainer = cls.trainer(work, settings)[0]
        trainer.model.load_state_dict(weights)
        with torch.no_grad():
            tables = trainer.model.eval().get_embedding(trainer.transform(work.data()))
        users, items = (table.float().clone() for table in tables)
        apply_popularity(users, items, work.graph, settings.popularity)
        return cls(users, items)

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        users = saved("user_embedding", saved.graph.num_rows, None)
        return cls(users, saved("item_embedding", saved.graph.num_cols, users.size(1)))

    def weights(self, work: "Workspace") -> Weights:
        raise InputError(
            "Only the embeddings of your own 'module' are kept, so its training cannot "
            "go on; pass 'refit'"
        )

    def user_vectors(self, users: "Users") -> "Tensor":
        if not users.is_stored.all():
            raise InputError(
                "A model made from your own 'module' has no embedding for a new "
                "history; fit it again with those rows"
            )
        return super().user_vectors(users)

    def contributions(self, user: "Users", item: int) -> "Tensor":
        raise InputError(
            "The score of your own 'module' need not be a sum over the history, so it "
            "cannot be explained; 'similar_items' shows what is near an item"
        )

    @classmethod
    def move(cls, settings: "Settings", name: str, value: Any) -> dict[str, Any]:
        return {} if getattr(settings, name) is None else {name: value}

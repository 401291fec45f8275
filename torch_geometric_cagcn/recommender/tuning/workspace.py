"""Fitting scorers on one graph, whose preparation they all share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.csr import SymmetricCsr
from torch_geometric_cagcn.ops.fusion import fuse_rows
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.scorers.base import Scorer, Weights
from torch_geometric_cagcn.recommender.tuning import budget
from torch_geometric_cagcn.recommender.tuning.settings import Settings, describe
from torch_geometric_cagcn.relations import ITEM_TO_USER, USER_TO_ITEM
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.training.store import Key, RunStore, key_of
from torch_geometric_cagcn.training.weights import load_state

T = TypeVar("T")


@dataclass(frozen=True)
class JobOptions:
    """How a job runs, as opposed to what it computes, and the user's own code."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    progress: bool = False
    module: Any = None
    trainer_options: dict[str, Any] = field(default_factory=dict)
    audit: bool = True
    search: bool = True  # Otherwise `tune` only says which scorers to build.
    cluster: Cluster = ONE_PROCESS
    checkpoint: RunStore = field(default_factory=RunStore)


class Workspace:
    """``stage`` tells this graph's training runs from others' in the checkpoint."""

    def __init__(
        self, log: Log, options: JobOptions | None = None, stage: str = "search"
    ) -> None:
        self.log, self.options, self.stage = log, options or JobOptions(), stage
        self.device, self.cluster = self.options.device, self.options.cluster
        self.progress = self.options.progress
        # A copy, so that the transpose that it caches does not outlive the work.
        self.graph = replace(log.pairs).to(self.device)
        # Then memory counts for more than repeated work.
        self._is_large = len(log.pairs.col) > budget.MANY_EDGES
        self._cache: dict[str, dict[Key, Any]] = {}
        self._finished: set[Key] = set()  # The runs that were seen to their end.

    def model(
        self,
        settings: Settings,
        weights: Weights | None = None,
        kinds: Iterable[type[Scorer]] = (),
    ) -> Model:
        """The first stage of these settings, with any further ``kinds`` of scorer."""
        with torch.no_grad():
            scorers = [
                kind.fit(self, settings, weights or {})
                for kind in kinds or settings.shares()
            ]
        return Model(settings, self.log, self.graph, scorers)

    def run_key(self, kind: type[Scorer], settings: Settings) -> Key:
        varied = kind.fit_key(settings) if self.stage == "search" else {}
        return key_of({"stage": self.stage, "scorer": kind.name, **varied})

    def train(
        self,
        kind: type[Scorer],
        settings: Settings,
        validate: Callable[[Model], dict[str, float]] | None = None,
        avoid: Tensor | None = None,
        on_epoch: Callable[[TrainState], None] = lambda state: None,
        start: Weights | None = None,
    ) -> TrainState:
        """Runs the scorer's trainer, from the checkpoint as far as that has the run.

        Once it has ended, its state keeps the best weights and no optimiser.
        """
        checkpoint, key = self.options.checkpoint, self.run_key(kind, settings)
        saved = checkpoint.states.get(key)
        if saved is not None and key in self._finished and saved.weights:
            return saved
        trainer, state = kind.trainer(self, settings)
        if start is not None:
            state = TrainState(start)
        if saved is not None and saved.weights:  # A loser's weights are freed.
            try:
                load_state(trainer.model, trainer.optimizer, saved)
            except InputError as error:
                raise checkpoint.damaged(error) from error
            state = saved
        checkpoint.states[key] = state

        def validate_weights() -> dict[str, float]:
            assert validate is not None
            return validate(self.model(settings.alone(kind), state.weights))

        def end_epoch(state: TrainState) -> None:
            on_epoch(state)
            checkpoint.save_if_due()

        if state is not saved or state.optimizer:
            varied = describe(kind.fit_key(settings))
            trainer.run(
                kind.training_graph(self, settings, trainer),
                validate and validate_weights,
                stop_epoch=settings.stop_epoch,
                avoid=avoid,
                state=state,
                on_epoch=end_epoch,
                label=f"Training {varied}" if validate else f"Training ({self.stage})",
            )
        state.optimizer, state.best_weights = {}, {}
        self._finished.add(key)
        return state

    def data(self) -> HeteroData:
        return self.log.to_data().to(self.device)

    def transform(
        self, settings: Settings, gamma: float
    ) -> Callable[[HeteroData], HeteroData]:
        """``AddCIRWeights`` for :meth:`data`, from the ratios that scorers share."""

        def add_weights(data: HeteroData) -> HeteroData:
            if gamma:
                ratios = (each.contiguous() for each in self._ratios(settings))
                data[USER_TO_ITEM].edge_weight, data[ITEM_TO_USER].edge_weight = ratios
            return data

        return add_weights

    def fused(self, settings: Settings, gamma: float, fusion: str) -> Matrix:
        """The propagation matrix over users and then items."""

        def build() -> Matrix:
            graph, (back, order) = self.graph, self.graph.transposed
            into_items, into_users = self._ratios(settings) if gamma else self._ones()
            value = into_users.new_empty(2, len(order))
            fuse_rows(graph, into_users, back.degree, gamma, fusion, value[0])
            fuse_rows(back, into_items[order], graph.degree, gamma, fusion, value[1])
            pattern = self.cached("pattern", {}, lambda: SymmetricCsr.joining(graph))
            return Matrix(pattern, value.flatten())

        key = {"gamma": gamma, "fusion": fusion, "metric": gamma and settings.metric}
        return self.cached("fused", key, build)

    def cached(
        self, name: str, key: dict[str, Any], build: Callable[[], T], capacity: int = 2
    ) -> T:
        """Keeps the latest results of each ``name``: a search's best and its rival."""
        results, found = self._cache.setdefault(name, {}), key_of(key)
        if found not in results and len(results) >= (1 if self._is_large else capacity):
            del results[next(iter(results))]
        results[found] = results.pop(found) if found in results else build()
        return results[found]

    def _ones(self) -> list[Tensor]:
        one = torch.ones(1, dtype=torch.float32, device=self.device)
        return [one.expand(len(self.graph.col))] * 2

    def _ratios(self, settings: Settings) -> list[Tensor]:
        """The CIR of the edges into the items, and of those into the users."""

        def build() -> list[Tensor]:
            if self._is_large:
                self._cache.pop("pattern", None)
            ratios = cir(
                torch.stack([self.graph.row.int(), self.graph.col]),
                self.log.size,
                *options.values(),
                backward=True,
                progress=self.progress,
                cluster=self.cluster,
            )
            return [each.float() for each in ratios[:2] if each is not None]

        if settings.metric == "uniform":
            return self._ones()
        options: dict[str, Any] = {
            k: getattr(settings, k) for k in ("L", "metric", "beta")
        }
        return self.cached("ratios", options, build, capacity=3)

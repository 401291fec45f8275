"""Fitting a first stage on one log, with its training runs in the fit's store."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from torch_geometric_cagcn.apps.recommender.fit import grids
from torch_geometric_cagcn.apps.recommender.fit.learners import LEARNERS
from torch_geometric_cagcn.apps.recommender.guests import of_items
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.apps.recommender.scorers.gates import gate_weights
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.module import UserModule
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.training.store import Key, RunStore, key_of
from torch_geometric_cagcn.training.weights import load_state

Origin = tuple[Tensor, Tensor]  # Each user's and each item's position in a larger log.

# A warm start trains for this share of the epochs, at this share of the rate.
_EPOCH_SHARE, _RATE_SHARE = 0.2, 0.5


@dataclass(frozen=True)
class WarmStart:
    """A table that was trained on part of a log, whose nodes are at ``origin``."""

    table: Tensor
    origin: Origin
    epoch_share: float = _EPOCH_SHARE
    rate_share: float = _RATE_SHARE

    def table_for(self, origin: Origin) -> Tensor:
        """New nodes start near 0, so their first embeddings are their neighbours'."""
        old, generator = self.table, torch.Generator().manual_seed(0)
        shape = len(origin[0]) + len(origin[1]), old.size(1)
        table = torch.randn(shape, generator=generator).to(old).mul_(0.01 * old.std())
        users = _positions_in(origin[0], self.origin[0])
        items = _positions_in(origin[1], self.origin[1])
        table[torch.cat([users, len(origin[0]) + items]).to(old.device)] = old
        return table


class Stage:
    """Fits first stages on one graph.

    Args:
        name: Tells its training runs from others' in the ``store``.
        origin: The positions of its nodes in the final log, if it numbers them anew.
        gates: They weight the scorers of those names, after any training.
    """

    def __init__(
        self,
        name: str,
        graph: Graph,
        store: RunStore | None = None,
        module: UserModule | None = None,
        origin: Origin | None = None,
        gates: dict[str, GateNetwork] | None = None,
    ) -> None:
        self.name, self.graph, self.module = name, graph, module
        self.store, self.gates = store or RunStore(), dict(gates or {})
        num_users, num_items = graph.log.size
        self.origin = origin or (torch.arange(num_users), torch.arange(num_items))
        self._finished: set[Key] = set()
        self._final = graph.whole, graph.guests

    def on(self, name: str, log: Log, origin: Origin | None = None) -> "Stage":
        """A stage of the same fit, on another log."""
        final_log, guests = self._final
        if guests is not None and log.time is not None and log is not final_log:
            guests = guests[~(guests.time > log.now)]  # The future is held out.
        if origin is not None:
            guests = of_items(guests, origin[1])
        graph = self.graph.of_log(log, guests)
        stage = Stage(name, graph, self.store, self.module, origin, self.gates)
        stage._final = self._final
        return stage

    def fit(
        self,
        settings: Settings,
        scorers: list[str],
        start: WarmStart | None = None,
        on_epoch: Callable[[str, TrainState], None] = lambda scorer, state: None,
    ) -> Model:
        """Trains the scorers that need it, with no validation, and fits all of them."""
        states = {}
        for scorer in filter(LEARNERS.__contains__, scorers):
            # An earlier release's run of this stage goes on as it began.
            is_begun = self.run_key(scorer, settings) in self.store.states
            own_start = start if scorer == "embeddings" and not is_begun else None
            states[scorer] = self.train(scorer, settings, own_start, on_epoch=on_epoch)
        return self.model(settings, {n: s.weights for n, s in states.items()}, scorers)

    def model(
        self,
        settings: Settings,
        trained: dict[str, Weights],
        scorers: list[str] | None = None,
    ) -> Model:
        """The first stage, given the weights of each ``trained`` scorer's state."""
        weights = {
            name: LEARNERS[name](self.graph, settings, self.module).for_scorer(own)
            for name, own in trained.items()
        }
        for name, gate in self.gates.items():
            weights[name] = weights.get(name, {}) | gate_weights(gate)
        return Model.fit(self.graph, settings, weights, scorers)

    def start_from(self, model: Model) -> WarmStart | None:
        """The warm start that this stage's ``model`` gives a stage with more rows."""
        table = getattr(model.blend.scorers.get("embeddings"), "table", None)
        if table is None:
            return None
        if self.graph.content is not None:
            table = without_cold_rows(table, model)
        return WarmStart(table, self.origin)

    def run_key(self, scorer: str, settings: Settings) -> Key:
        key: dict[str, Any] = {"stage": self.name, "scorer": scorer}
        if self.name == "search":
            key |= grids.effective_settings(settings, scorer)
            key.pop("popularity", None)  # It only scales the scores.
        return key_of(key)

    def train(
        self,
        scorer: str,
        settings: Settings,
        start: WarmStart | None = None,
        validate: Callable[[Model], dict[str, float]] | None = None,
        avoid: Tensor | None = None,
        on_epoch: Callable[[str, TrainState], None] = lambda scorer, state: None,
    ) -> TrainState:
        """Runs a scorer's trainer, from the store as far as that has the run.

        Once it has ended, its state keeps the best weights and no optimiser.
        """
        store, key = self.store, self.run_key(scorer, settings)
        first_weights = None
        if start is not None:
            key |= {("is_warm", True)}
            settings = _warm_start_settings(settings, start, self.graph.log)
            first_weights = {"table": start.table_for(self.origin)}
        saved = store.states.get(key)
        if saved is not None and not saved.weights:  # A loser's weights are freed.
            saved = None
        if saved is not None and key in self._finished:
            return saved
        learner = LEARNERS[scorer](self.graph, settings, self.module)
        trainer, state = learner.begin(first_weights)
        del first_weights
        if saved is not None:
            try:
                load_state(trainer.model, trainer.optimizer, saved)
            except InputError as error:
                raise store.damaged(error) from error
            state = saved
        store.states[key] = state

        def validate_weights() -> dict[str, float]:
            assert validate is not None
            return validate(self.model(settings.alone(scorer), {scorer: state.weights}))

        def end_epoch(state: TrainState) -> None:
            on_epoch(scorer, state)
            store.save_if_due()

        has_ended = saved is not None and saved.epoch > 0 and not saved.optimizer
        if not has_ended:
            trainer.run(
                learner.training_data(trainer),
                validate and validate_weights,
                stop_epoch=settings.stop_epoch,
                avoid=avoid,
                state=state,
                on_epoch=end_epoch,
            )
        state.optimizer, state.best_weights = {}, {}
        self._finished.add(key)
        return state


def without_cold_rows(table: Tensor, model: Model) -> Tensor:
    """A cold item was only ever a negative, which makes a bad warm start."""
    is_cold = pad(model.is_cold, (model.log.size[0], 0)).to(table.device)
    return table.masked_fill(is_cold[:, None], 0)


def _warm_start_settings(settings: Settings, start: WarmStart, log: Log) -> Settings:
    epochs = math.ceil(start.epoch_share * (settings.stop_epoch or settings.epochs))
    return replace(
        settings,
        stop_epoch=epochs,
        lr=start.rate_share * settings.lr,
        seed=settings.seed + log.num_rows,  # Other batches than it began with.
    )


def _positions_in(nodes: Tensor, some: Tensor) -> Tensor:
    position = nodes.new_zeros(int(nodes.max()) + 1)
    position[nodes] = torch.arange(len(nodes))
    return position[some]

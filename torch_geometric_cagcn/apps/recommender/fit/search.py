"""Choosing the first stage's settings on validation data, in one pass."""

import logging
import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.features.candidates import propose
from torch_geometric_cagcn.apps.recommender.fit import costs, grids
from torch_geometric_cagcn.apps.recommender.fit.evaluation import (
    Means,
    best_half_life,
    served_by,
    validator_of,
)
from torch_geometric_cagcn.apps.recommender.fit.grids import GRIDS
from torch_geometric_cagcn.apps.recommender.fit.learners import LEARNERS
from torch_geometric_cagcn.apps.recommender.fit.planning import scorers_to_fit
from torch_geometric_cagcn.apps.recommender.fit.stage import Origin, Stage, WarmStart
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.config.scorers import SCORERS, SHARE_SETTINGS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.errors import check_choice, warn
from torch_geometric_cagcn.metrics.validation import Validator
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.store import Key, key_of

_DEPTH, _ROUNDS = 300, 2

logger = logging.getLogger(__name__)


class BestSoFar:
    """The best first stage that could be served, which is kept after Ctrl-C."""

    def __init__(self) -> None:
        self._score = -math.inf
        self._best: tuple[Settings, dict[str, Weights], Origin, dict] | None = None

    def offer(
        self,
        score: float,
        stage: Stage,
        settings: Settings,
        trained: dict[str, Weights],
    ) -> None:
        if score >= self._score:
            self._score = score
            self._best = settings, trained, stage.origin, stage.gates

    def model_on(self, final: Stage) -> Model | None:
        """No collective call is safe after Ctrl-C, so a cluster gets none."""
        if self._best is None or final.graph.cluster.size > 1:
            return None
        settings, trained, origin, final.gates = self._best
        if "embeddings" in trained:
            start = WarmStart(trained["embeddings"]["embedding.weight"], origin)
            table = start.table_for(final.origin)
            trained = trained | {"embeddings": {"embedding.weight": table}}
        return final.model(replace(settings, rerank=False, tune=()), trained)


def with_even_shares(settings: Settings) -> Settings:
    """Under these, every scorer helps to propose the items to rank."""
    even: dict[str, Any] = {
        spec.share: spec.even_share
        for spec in SCORERS.values()
        if spec.share and spec.even_share and spec.share in settings.tune
    }
    return replace(settings, **even)


@torch.no_grad()
def best_shares(model: Model, validator: Validator) -> Settings:
    """Each trial only mixes the scores of the model's best items anew."""
    best, users = model.settings, model.users(validator.users)
    depth = min(max(_DEPTH, best.k), model.blend.num_items)
    rules = Rules(exclude_seen=not best.repeats)
    candidates, _ = propose(model.blend, users, depth, depth, rules, best.repeats)
    items, parts = candidates.items, candidates.scores[..., 1:]

    def validation_score(settings: Settings) -> float:
        shares = [settings.shares().get(name, 0.0) for name in model.blend.scorers]
        total = (parts @ parts.new_tensor(shares)).masked_fill_(items < 0, -torch.inf)
        places, _ = top_scores(total, min(settings.k, depth))
        lists = items.gather(1, places.clamp(min=0)).masked_fill_(places < 0, -1)
        return sum(validator(lambda users: lists).values())

    names = [name for name in reversed(SHARE_SETTINGS.values()) if name in best.tune]
    for name in names * _ROUNDS:
        # The present value comes first, and so wins a tie.
        trials = [best, *(replace(best, **{name: value}) for value in GRIDS[name])]
        best = max(trials, key=validation_score)
    return best


class Choice(NamedTuple):
    settings: Settings
    scores: Means
    history: History
    trained: dict[str, Weights]  # Those that were validated, by scorer.


def choose_settings(
    stage: Stage, splits: Splits, settings: Settings, search: bool, best: BestSoFar
) -> Choice:
    """Without ``search``, the given settings are only validated."""
    if settings.half_life is None and search:
        timed = splits.final if splits.known.time is None else splits.known
        settings = replace(settings, half_life=best_half_life(timed, settings))
    sample = costs.trial_users(costs.Degrees(stage.graph.log.pairs), settings)
    validator = validator_of(splits.val, replace(settings, max_val_users=sample))
    if not len(validator):
        if settings.num_val:
            warn("Too few interactions to cut validation data, so nothing is tuned")
        return Choice(settings, {}, [], {})
    avoid = splits.val.future.edge_index if settings.protocol == "published" else None
    trials = Search(stage, validator, best, avoid)
    choice = trials.finish(trials.tune(settings) if search else settings)
    best.offer(math.inf, stage, choice.settings, choice.trained)
    return choice


class Search:
    """Tunes each scorer alone, and then their shares."""

    def __init__(
        self, stage: Stage, validator: Validator, best: BestSoFar, avoid: Tensor | None
    ) -> None:
        self.stage, self.validator, self.best = stage, validator, best
        self.store, self.avoid = stage.store, avoid
        self.degrees = costs.Degrees(stage.graph.log.pairs)
        self._started = time.monotonic()

    def finish(self, settings: Settings) -> Choice:
        """Validates the chosen settings, and fixes the epoch to stop at."""
        scores = self._scores(settings, is_required=True)
        history: History = []
        trained: dict[str, Weights] = {}
        for scorer in filter(LEARNERS.__contains__, scorers_to_fit(settings)):
            state = self._train(scorer, settings)
            history, trained[scorer] = state.history, state.weights
            stop_epoch = settings.stop_epoch or state.best_epoch
            settings = replace(settings, stop_epoch=stop_epoch)
        return Choice(settings, scores or {}, history, trained)

    def tune(self, settings: Settings) -> Settings:
        for name in settings.tune:
            check_choice("tune", name, grids.GRIDS)
        best = settings
        scorers = settings.possible_scorers()
        left = set(settings.tune)
        for scorer in scorers:
            names = [name for name in SCORERS[scorer].searchable if name in left]
            left -= set(names)
            if names:
                best = best.alone(scorer)
                self._scores(best, is_required=True)
            for name in names:
                best = self._hill_climb(best, name)
        shares = {name: getattr(settings, name) for name in SHARE_SETTINGS.values()}
        best = replace(best, **shares)
        if len(scorers) == 1 or left.isdisjoint(shares) or self._is_out_of_time(best):
            return best
        even = with_even_shares(best)
        trained = {n: self._train(n, even).weights for n in scorers if n in LEARNERS}
        return best_shares(self.stage.model(even, trained, scorers), self.validator)

    def _hill_climb(self, best: Settings, name: str) -> Settings:
        """Numeric settings are hill-climbed; categorical ones are all tried."""
        start = getattr(best, name)
        for route in _search_directions(start, grids.GRIDS[name]):
            for value in route:
                moved = replace(best, **grids.changes_to_try(best, name, value))
                if not self._wins(moved, best):
                    break
                best = moved
            if isinstance(start, float | int) and getattr(best, name) != start:
                break
        return best

    def _wins(self, challenger: Settings, incumbent: Settings) -> bool:
        """Frees the loser's weights; its scores stay in the store."""
        wins = self._validation_score(challenger) > self._validation_score(incumbent)
        winner, loser = (challenger, incumbent) if wins else (incumbent, challenger)
        kept = self._run_keys(winner)
        for scorer, key in self._run_keys(loser).items():
            if kept.get(scorer, key) != key and key in self.store.states:
                self.store.states[key].weights = {}
        return wins

    def _validation_score(self, settings: Settings) -> float:
        """Recall plus NDCG, which is steadier than either."""
        scores = self._scores(settings)
        return sum(scores.values()) if scores else -math.inf

    def _scores(self, settings: Settings, is_required: bool = False) -> Means | None:
        """The validation scores, or ``None`` if the search cannot afford them."""
        key, trials = key_of(grids.trial_key(settings)), self.store.results
        runs = self._run_keys(settings)
        if key not in trials or (is_required and trials[key] is None):
            if not is_required and not self._can_afford(settings):
                trials[key] = None
                return None
            trained = {name: self._train(name, settings).weights for name in runs}
            trials[key] = self._validate(self.stage.model(settings, trained))
            shown = " ".join(
                f"{name} {value:.4f}" for name, value in trials[key].items()
            )
            logger.debug("%s  %s", shown, grids.describe(grids.trial_key(settings)))
            self.store.save_if_due()
        states = {name: self.store.states.get(run) for name, run in runs.items()}
        trained = {name: s.weights for name, s in states.items() if s and s.weights}
        if trials[key] and len(trained) == len(runs):
            self.best.offer(sum(trials[key].values()), self.stage, settings, trained)
        return trials[key]

    def _validate(self, model: Model) -> Means:
        return self.validator(served_by(model, self.stage.graph.cluster))

    def _can_afford(self, settings: Settings) -> bool:
        if self._is_out_of_time(settings):
            return False
        if not costs.is_cir_cheap(self.degrees, settings):
            return False
        num_runs = sum(("stage", self.stage.name) in key for key in self.store.states)
        return all(
            key in self.store.states
            or num_runs < costs.affordable_runs(self.degrees, scorer, settings)
            for scorer, key in self._run_keys(settings).items()
        )

    def _is_out_of_time(self, settings: Settings) -> bool:
        limit, spent = settings.search_seconds, time.monotonic() - self._started
        return limit is not None and self.stage.graph.cluster.any(spent >= limit)

    def _train(self, scorer: str, settings: Settings) -> TrainState:
        def on_epoch(scorer: str, state: TrainState) -> None:
            record = state.history[state.best_epoch - 1]
            score = sum(value for key, value in record.items() if "@" in key)
            weights = state.best_weights or state.weights
            self.best.offer(
                score, self.stage, settings.alone(scorer), {scorer: weights}
            )

        return self.stage.train(
            scorer, settings, None, self._validate, self.avoid, on_epoch
        )

    def _run_keys(self, settings: Settings) -> dict[str, Key]:
        trained = [scorer for scorer in settings.shares() if scorer in LEARNERS]
        return {scorer: self.stage.run_key(scorer, settings) for scorer in trained}


def _search_directions(start: Any, grid: tuple[Any, ...]) -> list[list[Any]]:
    """The sequences of values to try, each until one of them loses."""
    if start is None or isinstance(start, str):
        return [[value] for value in grid if value != start]
    numbers = sorted(value for value in grid if value is not None)
    return [
        [value for value in numbers if value > start],
        [value for value in reversed(numbers) if value < start],
    ]

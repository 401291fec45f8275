"""Choosing the first stage's settings on validation data, by hill climbing."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from torch import Tensor

from torch_geometric_cagcn.recommender.evaluation import Means, served_by
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.scorers.base import Scorer, Weights
from torch_geometric_cagcn.recommender.tuning import budget
from torch_geometric_cagcn.recommender.tuning.settings import GRIDS, Settings, describe
from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.store import Key, key_of
from torch_geometric_cagcn.training.validation import Validator

logger = logging.getLogger(__name__)


class Trial(NamedTuple):
    merit: float
    settings: Settings
    weights: Weights


class Choice(NamedTuple):
    settings: Settings
    scores: Means
    history: History
    weights: Weights  # Those that were validated.


class Search:
    """Tunes each scorer alone, and then their shares.

    ``on_trial`` hears of every model that could be served, to save the best on Ctrl-C.
    """

    def __init__(
        self,
        work: Workspace,
        validator: Validator,
        on_trial: Callable[[Trial], None],
        avoid: Tensor | None = None,
    ) -> None:
        self.work, self.validator = work, validator
        self.checkpoint, self.on_trial = work.options.checkpoint, on_trial
        self.degrees, self.avoid = budget.Degrees(work.log.pairs), avoid
        self._started = time.monotonic()

    def run(self, settings: Settings) -> Choice:
        best = self._tuned(settings) if self.work.options.search else settings
        scores = self._scores(best, is_required=True) or {}
        for kind in settings.possible_scorers() if best.rerank else best.shares():
            if kind.is_trained:
                state = self._train(kind, best)
                best = replace(best, stop_epoch=best.stop_epoch or state.best_epoch)
                return Choice(best, scores, state.history, state.weights)
        return Choice(best, scores, [], {})

    def _tuned(self, settings: Settings) -> Settings:
        best, kinds, climbed = settings, settings.possible_scorers(), set[str]()
        for kind in kinds:
            names = [name for name in kind.searched if name not in climbed]
            climbed.update(names)
            if kind.is_weighted_sum and "recency" not in climbed:
                names.insert(0, "recency")
                climbed.add("recency")
            if kind.is_trained or {*names, kind.refined} & {*settings.tune}:
                best = best.alone(kind)
                self._scores(best, is_required=True)
                best = self._climb(best, kind.refined, kind)
                for name in names:
                    best = self._climb(best, name, kind, refine=not best.rerank)
                best = self._climb(best, kind.refined, kind)
        best = best.with_shares_of(settings)
        return self._combine(best, kinds[::-1]) if len(kinds) > 1 else best

    def _combine(self, best: Settings, kinds: list[type[Scorer]]) -> Settings:
        """What serves best alone need not serve best beside the other scorers."""
        self._scores(best, is_required=True)
        for kind in kinds:
            best = self._climb(best, kind.share_setting)
        best = self._climb(best, "recency")
        if best.rerank:  # The second stage does the fine tuning.
            return best
        for kind in kinds:
            best = self._climb(best, kind.refined, kind)
        for kind in kinds:
            for name in kind.searched_again:
                best = self._climb(best, name, kind, refine=True)
        best = self._climb(best, kinds[0].refined, kinds[0])
        for kind in kinds:
            best = self._climb(best, kind.share_setting)
        return best

    def _climb(
        self,
        best: Settings,
        name: str | None,
        kind: type[Scorer] = Scorer,
        refine: bool = False,
    ) -> Settings:
        """Numeric settings are hill-climbed; categorical ones are all tried."""
        if name is None or name not in best.tune or self._scores(best) is None:
            return best
        start, grid = getattr(best, name), GRIDS[name]
        for route in _routes(start, grid):
            for value in route:
                if not (changes := kind.move(best, name, value)):
                    break
                moved = replace(best, **changes)
                if refine:
                    moved = self._climb(moved, kind.refined, kind)
                if not self._wins(moved, best):
                    break
                best = moved
            if isinstance(start, float | int) and getattr(best, name) != start:
                break
        return best

    def _wins(self, challenger: Settings, holder: Settings) -> bool:
        """Frees the loser's weights; its scores stay in the checkpoint."""
        wins = self._merit(challenger) > self._merit(holder)
        runs = self._run_key(holder), self._run_key(challenger)
        loser = runs[not wins]
        if None not in runs and runs[0] != runs[1] and loser in self.checkpoint.states:
            self.checkpoint.states[loser].weights = {}
        return wins

    def _merit(self, settings: Settings) -> float:
        """Recall plus NDCG, which is steadier than either."""
        scores = self._scores(settings)
        return sum(scores.values()) if scores else -math.inf

    def _scores(self, settings: Settings, is_required: bool = False) -> Means | None:
        """The validation scores, or ``None`` if the search cannot afford them."""
        # Trials before a second stage have a smaller budget, and fewer users.
        rough = {"rerank": True} if settings.rerank else {}
        key, trials = key_of(settings.key() | rough), self.checkpoint.results
        kind = settings.trained_scorer()
        if key not in trials or (is_required and trials[key] is None):
            if not is_required and not self._can_afford(settings):
                trials[key] = None
                return None
            weights = self._train(kind, settings).weights if kind else {}
            trials[key] = found = self._validate(self.work.model(settings, weights))
            shown = " ".join(f"{name} {value:.4f}" for name, value in found.items())
            logger.info("%s  %s", shown, describe(settings.key()))
            self.checkpoint.save_if_due()
        state = self.checkpoint.states.get(self._run_key(settings) or frozenset())
        weights = state.weights if state else {}
        if (scores := trials[key]) and (weights or not kind):
            self.on_trial(Trial(sum(scores.values()), settings, weights))
        return scores

    def _validate(self, model: Model) -> Means:
        return self.validator(served_by(model, self.work.cluster))

    def _can_afford(self, settings: Settings) -> bool:
        limit, spent = settings.search_seconds, time.monotonic() - self._started
        if limit is not None and self.work.cluster.any(spent >= limit):
            return False
        if not budget.is_cir_cheap(self.degrees, settings):
            return False
        kind, runs = settings.trained_scorer(), self.checkpoint.states
        if kind is None or self._run_key(settings) in runs:
            return True
        searched = sum(("stage", self.work.stage) in key for key in runs)
        return searched < budget.affordable_runs(self.degrees, kind, settings)

    def _train(self, kind: type[Scorer], settings: Settings) -> TrainState:
        def on_epoch(state: TrainState) -> None:
            record = state.history[state.best_epoch - 1]
            merit = sum(value for key, value in record.items() if "@" in key)
            weights = state.best_weights or state.weights
            self.on_trial(Trial(merit, settings.alone(kind), weights))

        return self.work.train(kind, settings, self._validate, self.avoid, on_epoch)

    def _run_key(self, settings: Settings) -> Key | None:
        kind = settings.trained_scorer()
        return self.work.run_key(kind, settings) if kind else None


def _routes(start: Any, grid: tuple[Any, ...]) -> list[list[Any]]:
    """The sequences of values to try, each until one of them loses."""
    if start is None or isinstance(start, str):
        return [[value] for value in grid if value != start]
    numbers = sorted(value for value in grid if value is not None)
    return [
        [value for value in numbers if value > start],
        [value for value in numbers[::-1] if value < start],
    ]

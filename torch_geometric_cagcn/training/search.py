"""Choosing settings on validation data, one at a time, by hill climbing."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from torch_geometric_cagcn.training.cost import Cost
from torch_geometric_cagcn.training.fitter import Fitter
from torch_geometric_cagcn.training.settings import PATH_SETTINGS, Settings
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.validation import Scores, Validation

logger = logging.getLogger(__name__)

# Numbers are climbed from where they stand; all names are tried.
GRIDS: dict[str, tuple[Any, ...]] = {
    "metric": ("jc", "sc", "uniform"),
    "path_gamma": (0.0, 1.0, 3.0),
    "path_fusion": ("sum", "replace"),
    "path_popularity": tuple(step / 10 for step in range(-6, 9)),
    "path_activity": (0.0, 0.3, 0.6),
    "path_sharpen": (0.0, 0.8, 1.0),
    "temperature": (0.04, 0.07, 0.1, 0.15, 0.22, 0.33, 0.5, 0.75),
    "gamma": (0.0, 1.0),
    "fusion": ("sum", "replace"),
    "popularity": tuple(step / 20 for step in range(13)),
    "blend": (0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1.0),
}


class Candidate(NamedTuple):
    merit: float
    settings: Settings
    table: Tensor | None


class Choice(NamedTuple):
    settings: Settings
    scores: Scores
    history: History
    table: Tensor | None  # The embeddings that were validated.


class Search:
    """Paths first, since they are cheap; then embeddings; then the blend of the two."""

    def __init__(
        self,
        fitter: Fitter,
        validation: Validation,
        offer: Callable[[Candidate], None],
        avoid: Tensor | None = None,
    ) -> None:
        self.fitter, self.validation = fitter, validation
        self.journal, self.offer, self.avoid = fitter.journal, offer, avoid
        self.cost = Cost(fitter.data)
        self._started = time.monotonic()

    def run(self, settings: Settings) -> Choice:
        best, is_open = settings, "blend" in settings.tune
        has_paths = is_open or settings.blend > 0
        has_embeddings = is_open or settings.blend < 1
        if has_paths:
            best = self._path_trial(replace(best, blend=1.0))
            # Sharpening is last, since it slows every later trial.
            names = ["metric", "path_gamma", "path_fusion", "path_activity"]
            for name in (*names, "path_sharpen"):
                best = self._climb(best, name, self._path_trial)
        if has_embeddings:
            best = self._embedding_trial(replace(best, blend=0.0))
            names = ["temperature", "fusion", "gamma"]
            for name in names if has_paths else (*names, "metric"):
                best = self._climb(best, name, self._embedding_trial)
        if has_paths and has_embeddings:
            best = replace(best, blend=settings.blend)
            self._scores(best, is_required=True)
            # What serves best alone need not serve best beside the other score.
            for name in ("blend", "popularity", "path_popularity"):
                best = self._climb(best, name)
            best = self._climb(best, "path_gamma", self._path_trial)
            for name in ("popularity", "blend"):
                best = self._climb(best, name)

        scores = self._scores(best, is_required=True) or {}
        if best.blend == 1:
            return Choice(best, scores, [], None)
        state = self._train(best)
        best = replace(best, stop_epoch=best.stop_epoch or state.best_epoch)
        return Choice(best, scores, state.history, state.weights["embedding.weight"])

    def _path_trial(self, settings: Settings) -> Settings:
        self._scores(settings, is_required=not self.journal.scores)
        return self._climb(settings, "path_popularity")

    def _embedding_trial(self, settings: Settings) -> Settings:
        self._scores(settings, is_required=not self.journal.runs)
        return self._climb(settings, "popularity")

    def _climb(
        self,
        best: Settings,
        name: str,
        refine: Callable[[Settings], Settings] = lambda s: s,
    ) -> Settings:
        start, grid = getattr(best, name), GRIDS[name]
        if name not in best.tune or start is None or self._scores(best) is None:
            return best
        is_name = isinstance(start, str)
        if is_name:
            routes = [[value] for value in grid if value != start]
        else:
            routes = [
                [v for v in grid if v > start],
                [v for v in grid[::-1] if v < start],
            ]
        for route in routes:
            for value in route:
                moved = _moved(best, name, value)
                if moved is None or not self._wins(moved := refine(moved), best):
                    break
                best = moved
            if not is_name and getattr(best, name) != start:
                break
        return best

    def _wins(self, challenger: Settings, holder: Settings) -> bool:
        """Frees the loser's embeddings; its scores stay in the journal."""
        wins = self._merit(challenger) > self._merit(holder)
        loser = _run_name(holder if wins else challenger)
        is_retrained = holder.blend == 0 and _run_name(challenger) != _run_name(holder)
        if is_retrained and loser in self.journal.runs:
            self.journal.runs[loser].weights = {}
        return wins

    def _merit(self, settings: Settings) -> float:
        """Recall plus NDCG, which is steadier than either."""
        scores = self._scores(settings)
        return sum(scores.values()) if scores else -math.inf

    def _scores(self, settings: Settings, is_required: bool = False) -> Scores | None:
        """The validation scores, or ``None`` if the search cannot afford them."""
        key = describe(settings)
        known = self.journal.scores
        if key not in known or (is_required and known[key] is None):
            if not is_required and not self._can_afford(settings):
                known[key] = None
                return None
            table = (
                self._train(settings).weights["embedding.weight"]
                if settings.blend < 1
                else None
            )
            ranker = self.fitter.assemble(settings, table).ranker
            scores = self.validation(partial(self.fitter.recommend, ranker))
            known[key] = scores
            logger.info("%s  %s", _show(scores), key)
            self.journal.save_if_due()
        self._offer(settings, known[key])
        return known[key]

    def _offer(self, settings: Settings, scores: Scores | None) -> None:
        """Puts a candidate up for an interruption, if its weights are still held."""
        state = self.journal.runs.get(_run_name(settings))
        table = state.weights["embedding.weight"] if state and state.weights else None
        if scores and (table is not None or settings.blend == 1):
            self.offer(Candidate(sum(scores.values()), settings, table))

    def _can_afford(self, settings: Settings) -> bool:
        limit, spent = settings.search_seconds, time.monotonic() - self._started
        if limit is not None and self.journal.agree(spent >= limit):
            return False
        cost, runs = self.cost, self.journal.runs
        if not cost.is_cir_cheap(settings):
            return False
        needs_run = settings.blend < 1 and _run_name(settings) not in runs
        return not needs_run or len(runs) < cost.affordable_runs(settings)

    def _train(self, settings: Settings) -> TrainState:
        def watch(state: TrainState) -> None:
            record = state.history[state.best_epoch - 1]
            merit = sum(value for key, value in record.items() if "@" in key)
            table = (state.best_weights or state.weights)["embedding.weight"]
            self.offer(Candidate(merit, replace(settings, blend=0.0), table))

        name = _run_name(settings)
        return self.fitter.train(name, settings, self.validation, self.avoid, watch)


def describe(settings: Settings) -> str:
    """The tunable settings that shape this model."""
    names = ["blend"]
    if settings.blend > 0:
        names += PATH_SETTINGS
    if settings.blend < 1:
        names += ["gamma", "fusion", *["temperature"] * (settings.loss == "softmax")]
        names += ["popularity"] * (settings.popularity is not None)
    if any(getattr(settings, name) for name in names if name.endswith("gamma")):
        names.append("metric")
    return " ".join(f"{name}={getattr(settings, name)}" for name in names)


def _moved(settings: Settings, name: str, value: Any) -> Settings | None:
    """The settings with one value changed, if that makes a different, valid model."""
    changes = {name: value}
    prefix = "path_" if name.startswith("path_") or settings.blend > 0 else ""
    gamma, fusion = f"{prefix}gamma", f"{prefix}fusion"
    if name == "temperature" and settings.loss != "softmax":
        return None
    if name == "metric" and getattr(settings, gamma) == 0:
        return None
    if name == gamma and getattr(settings, fusion) == "replace":
        return None
    if name == fusion and getattr(settings, gamma) == 0:
        if gamma not in settings.tune:
            return None
        changes[gamma] = 1.0
    return replace(settings, **changes)


def _run_name(settings: Settings) -> str:
    trained = replace(settings, blend=0.0, popularity=None)
    return f"Training {describe(trained).removeprefix('blend=0.0 ')}"


def _show(scores: Scores) -> str:
    return " ".join(f"{name} {value:.4f}" for name, value in scores.items())

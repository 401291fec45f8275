"""The whole job: tune, train a second stage, test, and refit on all rows."""

import warnings
from dataclasses import asdict, replace
from itertools import islice
from typing import Any, NamedTuple

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.apps.recommender.features.extractor import FeatureNames
from torch_geometric_cagcn.apps.recommender.fit import costs, evaluation
from torch_geometric_cagcn.apps.recommender.fit.gating import (
    gate_for_paths,
    gate_for_table,
)
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.planning import (
    lists_own_items,
    plan_settings,
)
from torch_geometric_cagcn.apps.recommender.fit.resuming import resumed_settings
from torch_geometric_cagcn.apps.recommender.fit.search import Choice, Search
from torch_geometric_cagcn.apps.recommender.fit.second_stage import (
    MIN_USERS,
    RankerTrainer,
)
from torch_geometric_cagcn.apps.recommender.fit.self_audit import TestedModel
from torch_geometric_cagcn.apps.recommender.fit.stage import Origin, Stage, WarmStart
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.base import Weights
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.gate.network import GateNetwork
from torch_geometric_cagcn.progress import OverallProgress
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.validation import sample_users


class JobResult(NamedTuple):
    model: Model
    metrics: dict[str, Any]
    history: History
    tested: TestedModel | None


class _Best(NamedTuple):
    """The best first stage so far, which is kept after Ctrl-C."""

    validation_score: float
    settings: Settings
    trained: dict[str, Weights]
    origin: Origin
    gates: dict[str, GateNetwork]


class Job:
    def __init__(self, splits: Splits, settings: Settings, options: JobOptions) -> None:
        self.splits, self.settings, self.options = splits, settings, options
        self._best: _Best | None = None
        self._ranker_trainer: RankerTrainer | None = None
        self._ranker: Ranker | None = None
        self._start: WarmStart | None = None
        self._cold_weight: float | None = None

    def run(self) -> JobResult:
        splits, options = self.splits, self.options
        content = [each.value for each in options.content or ()]
        data = splits.val, splits.test, *content
        options.store.begin(data, asdict(self.settings), options.device)
        settings = resumed_settings(
            plan_settings(self.settings, splits, options), options.store
        )
        if settings.rerank and settings.content_share:
            self._cold_weight = splits.cold_weight()
            self.splits = splits.with_cold_items(settings.seed)
        steps = costs.progress_weights(splits, settings)
        with OverallProgress(steps, options.progress) as progress:
            return self._run(settings, progress)

    def best_so_far(self) -> Model | None:
        """After Ctrl-C: the best first stage, on all rows. No collective call is safe
        then, so a cluster has only its checkpoint.
        """
        if self._best is None or self.options.cluster.size > 1:
            return None
        _, settings, trained, origin, gates = self._best
        stage = Stage("interrupted", self.splits.final, self.options, gates=gates)
        if "embeddings" in trained:
            start = WarmStart(trained["embeddings"]["embedding.weight"], origin)
            table = start.table_for(stage.origin)
            trained = trained | {"embeddings": {"embedding.weight": table}}
        return stage.model(replace(settings, rerank=False, tune=()), trained)

    def _run(self, settings: Settings, progress: OverallProgress) -> JobResult:
        splits, options = self.splits, self.options
        progress.begin("Choosing settings")
        stage = Stage("search", splits.val.past, options, splits.val.past_origin)
        if settings.path_gate and "paths" in settings.possible_scorers():
            stage.gates["paths"] = gate_for_paths(stage, settings)
        choice = self._search(stage, settings)
        settings = choice.settings
        metrics: dict[str, Any] = {"protocol": settings.protocol, "split": splits.kind}
        metrics |= {"tuned": list(settings.tune), "validation": choice.scores}
        if understanding := splits.final.meaning.describe():
            metrics["understanding"] = understanding
        scorers = (
            settings.possible_scorers() if settings.rerank else [*settings.shares()]
        )
        if settings.gate != "none":
            progress.begin("Fitting the gate")
            metrics["gate"] = self._fit_gate(stage, choice)
        model = None
        if choice.scores:
            model = stage.model(settings, choice.trained, scorers)
            if settings.loss == "softmax":  # The paper's recipe starts afresh.
                self._start = stage.start_from(model)
        if settings.rerank:
            progress.begin("Training the second stage")
            metrics["second_stage"] = self._learn_ranker(stage, model, scorers)
        if self._ranker is None:
            scorers = list(settings.shares())
        settings = replace(settings, rerank=self._ranker is not None, tune=())

        if settings.cold_weight is None:
            settings = replace(settings, cold_weight=self._cold_weight)
        progress.begin("Training on more rows")
        if settings.protocol == "published" and model is not None:
            model = replace(model, settings=settings)
        else:
            del model
            origin = None if splits.test is None else splits.test.past_origin
            stage = Stage("known", splits.known, options, origin, stage.gates)
            model = self._refit(stage, settings, scorers)
        if splits.test is None:
            return JobResult(model, metrics, choice.history, None)

        progress.begin("Testing")
        scores, tested = self._test(stage, model, settings)
        if splits.test_is_slice:
            progress.begin("Training on the test rows too")
            del model
            if self._ranker_trainer is not None and self._ranker is not None:
                self._ranker = self._ranker_trainer.fine_tune_ranker(self._ranker)
            stage = Stage("everything", splits.final, options, gates=stage.gates)
            model = self._refit(stage, settings, scorers)
        return JobResult(model, scores | metrics, choice.history, tested)

    def _test(
        self, stage: Stage, model: Model, settings: Settings
    ) -> tuple[dict[str, Any], TestedModel | None]:
        """The test scores, and what an audit needs. A slice that was cut from the
        training file also joins the ranker's examples, for the saved model.
        """
        splits, options, fold = self.splits, self.options, self.splits.test
        assert fold is not None
        scores: dict[str, Any] = {}
        is_slice = splits.test_is_slice
        users = fold.targets(settings.repeats).degree.nonzero()[:, 0]
        if is_slice and 0 < settings.max_test_users < len(users):
            scores["sampled_from_users"] = len(users)
            sample = sample_users(users, settings.max_test_users, settings.seed)
            fold = fold.of_users(sample)
            splits = replace(splits, test=fold)

        ranked = None
        if (
            is_slice
            and self._ranker_trainer is not None
            and model.second_stage is not None
        ):
            ranked = self._ranker_trainer.add(
                fold, stage, model, model.second_stage.extractor
            )
        lists = evaluation.test_lists(model, splits, options, ranked)
        scores = (
            evaluation.score_test_lists(lists, fold, [settings.k], settings.repeats)
            | scores
        )
        if model.content is not None:
            scores |= evaluation.score_cold_items(lists, fold, model)

        if not options.audit:
            return scores, None
        tested = TestedModel(fold, lists, model)
        if is_slice or options.cluster.size > 1:
            tested = tested.without_model(options.progress, options.cluster)
        return scores, tested

    def _search(self, stage: Stage, settings: Settings) -> Choice:
        splits, origin = self.splits, stage.origin
        if settings.half_life is None and self.options.search:
            timed = splits.final if splits.known.time is None else splits.known
            settings = replace(
                settings, half_life=evaluation.half_life(timed, settings)
            )
        sample = costs.trial_users(costs.Degrees(stage.graph.log.pairs), settings)
        validator = evaluation.validator_of(
            splits.val, replace(settings, max_val_users=sample)
        )
        if not len(validator):
            if settings.num_val:
                warnings.warn(
                    "Too few interactions to cut validation data, so nothing is tuned",
                    stacklevel=2,
                )
            return Choice(settings, {}, [], {})

        def on_trial(
            validation_score: float, tried: Settings, trained: dict[str, Weights]
        ) -> None:
            if self._best is None or validation_score >= self._best.validation_score:
                self._best = _Best(
                    validation_score, tried, trained, origin, stage.gates
                )

        is_published = settings.protocol == "published"
        avoid = splits.val.future.edge_index if is_published else None
        choice = Search(stage, validator, on_trial, avoid).run(settings)
        on_trial(float("inf"), choice.settings, choice.trained)
        return choice

    def _fit_gate(self, stage: Stage, choice: Choice) -> dict[str, Any]:
        """Keeps the gate if it passes its check, and returns that check."""
        if "embeddings" not in choice.trained:
            warnings.warn(
                f"{argument('gate')} has no effect without validated embeddings",
                stacklevel=5,
            )
            return {"kept": False, "users": 0}
        table, fold = choice.trained["embeddings"], self.splits.val
        gate, check = gate_for_table(stage, table, fold, choice.settings)
        if gate is not None:
            stage.gates["embeddings"] = gate
        return check

    def _learn_ranker(
        self, stage: Stage, model: Model | None, scorers: list[str]
    ) -> dict[str, Any]:
        """Keeps the ranker if it passes its check, and returns that check."""
        fold = self.splits.val
        num_users = len(fold.scored_users(self.settings.repeats))
        if model is None or num_users < MIN_USERS:
            return {"kept": False, "users": num_users}
        settings, is_timed = model.settings, fold.past.time is not None
        names = FeatureNames.for_new_ranker(
            stage.graph,
            model.blend,
            settings.candidate_cir,
            lists_own_items(settings, fold.past),
        )
        ranker_trainer = RankerTrainer(
            names, settings, self.options, num_users, is_timed
        )
        extractor = ranker_trainer.extractor(stage, model)
        ranker_trainer.add(fold, stage, model, extractor)
        self._add_extra_folds(ranker_trainer, stage, scorers)
        if (ranker := ranker_trainer.fit_ranker()) is None:
            return {"kept": False, "users": 0}
        check = ranker_trainer.check(ranker, fold, stage, model, extractor)
        if check["kept"]:
            self._ranker, self._ranker_trainer = ranker, ranker_trainer
        return check

    def _add_extra_folds(
        self, ranker_trainer: RankerTrainer, validated: Stage, scorers: list[str]
    ) -> None:
        """Each gets a first stage whose weights never saw its held-out pairs. Earlier
        cuts lie within later ones, so those continue from the earliest.
        """
        splits, settings = self.splits, ranker_trainer.settings
        count = costs.extra_folds(splits, scorers, settings)
        folds = list(islice(splits.extra_folds(settings.num_val, settings.seed), count))
        start = None
        for number, fold in reversed(list(enumerate(folds))):
            origin = validated.origin
            if fold.past_origin is not None:
                users, items = fold.past_origin
                origin = origin[0][users], origin[1][items]
            stage = Stage(
                f"fold {number}", fold.past, self.options, origin, validated.gates
            )
            model = stage.fit(settings, scorers, start)
            ranker_trainer.add(
                fold, stage, model, ranker_trainer.extractor(stage, model)
            )
            if splits.kind != "random":
                start = stage.start_from(model)

    def _refit(self, stage: Stage, settings: Settings, scorers: list[str]) -> Model:
        """Warm-starts from the latest weights, which have seen some of its rows."""

        def on_epoch(scorer: str, state: TrainState) -> None:
            if (
                self._best is None or not self._best.validation_score
            ):  # Nothing was validated.
                trained = {scorer: state.weights}
                self._best = _Best(0, settings, trained, stage.origin, stage.gates)

        model = stage.fit(settings, scorers, self._start, on_epoch)
        if settings.loss == "softmax":
            self._start = stage.start_from(model)
        if self._ranker is None or self._ranker_trainer is None:
            return model
        return model.ranked_by(
            self._ranker, self._ranker_trainer.extractor(stage, model)
        )

"""The whole job: choose, learn a second stage, score on test, and refit on all."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict, replace
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.splitting import latest_share
from torch_geometric_cagcn.recommender import evaluation
from torch_geometric_cagcn.recommender.evaluation import served_by, validator_of
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.reranking.learning import learn_ranker
from torch_geometric_cagcn.recommender.scorers.base import Scorer
from torch_geometric_cagcn.recommender.self_audit import TestedModel
from torch_geometric_cagcn.recommender.tuning import budget
from torch_geometric_cagcn.recommender.tuning.presets import without_second_stage
from torch_geometric_cagcn.recommender.tuning.search import Choice, Search, Trial
from torch_geometric_cagcn.recommender.tuning.settings import GRIDS, Settings
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions, Workspace
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.validation import Validator

_RECENT_SHARE = 0.1


class JobResult(NamedTuple):
    model: Model
    metrics: dict[str, Any]
    history: History
    tested: TestedModel | None


class Job:
    def __init__(self, splits: Splits, settings: Settings, options: JobOptions) -> None:
        self.splits, self.settings, self.options = splits, settings, options
        self._known = splits.known
        self._best: Trial | None = None
        self._best_origin = splits.val.past_origin

    def run(self) -> JobResult:
        splits, options = self.splits, self.options
        work, choice = self.search()
        ranker, check = None, None
        if self.settings.rerank:
            check = {"kept": False, "users": 0}
        if self.settings.rerank and choice.scores:
            ranker, check = learn_ranker(self.first_stages(work, choice), options)
            # That search was rough. Only a large graph cannot afford another.
            if ranker is None and options.search and not choice.settings.num_neighbors:
                choice = self._search(work, without_second_stage(self.settings))
        settings = choice.settings
        metrics: dict[str, Any] = {"protocol": settings.protocol, "split": splits.kind}
        metrics |= {"tuned": list(settings.tune), "validation": choice.scores}
        metrics |= {"second_stage": check} if check else {}
        kinds = settings.possible_scorers() if ranker else list(settings.shares())
        settings = replace(settings, rerank=ranker is not None, tune=())

        if settings.protocol == "published":
            model = work.model(settings, choice.weights)
        else:
            del work
            model = self.refit(self._known, "known", settings, kinds, splits.test)
        model, tested = ranker.over(model, options.cluster) if ranker else model, None
        if splits.test is not None:
            lists = self._test_lists(model, splits.test)
            metrics = (
                evaluation.score_test_lists(lists, splits.test, settings) | metrics
            )
            tested = TestedModel(splits.test, lists, model) if options.audit else None
        if splits.final is not self._known:
            tested = tested and tested.without_model(options.progress)
            del model
            model = self.refit(splits.final, "everything", settings, kinds, None)
            model = ranker.over(model, options.cluster) if ranker else model
        return JobResult(model, metrics, choice.history, tested)

    def best_so_far(self) -> Model | None:
        """After Ctrl-C: the best first stage, on all rows. No collective call is safe
        then, so a cluster has only its checkpoint.
        """
        if self._best is None or self.options.cluster.size > 1:
            return None
        settings, weights = self._best.settings, self._best.weights
        settings, log = replace(settings, rerank=False, tune=()), self.splits.final
        if (kind := settings.trained_scorer()) and self._best_origin:
            weights = kind.carried(weights, self._best_origin, log.size)
        return Workspace(log, self.options).model(settings, weights)

    def search(self) -> tuple[Workspace, Choice]:
        """The validation fold's workspace, and the first stage that is best there."""
        folds = self.splits.val, self.splits.test
        self.options.checkpoint.begin(folds, asdict(self.settings), self.options.device)
        work = Workspace(self.splits.val.past, self.options)
        return work, self._search(work, self.settings)

    def _search(self, work: Workspace, settings: Settings) -> Choice:
        fold, settings = self.splits.val, self._affordable(settings)
        if settings.half_life is None and self.options.search:
            timed = self.splits.final if self._known.time is None else self._known
            settings = replace(settings, half_life=self._half_life(timed))
        avoid = fold.future.edge_index if settings.protocol == "published" else None
        sample = budget.trial_users(budget.Degrees(work.log.pairs), settings)
        validator = validator_of(fold, replace(settings, max_val_users=sample))
        if len(validator):
            choice = Search(work, validator, self._remember, avoid).run(settings)
            self._best = Trial(torch.inf, choice.settings, choice.weights)
            return choice
        if settings.num_val:
            warnings.warn(
                "Too few interactions to cut validation data, so nothing is tuned",
                stacklevel=2,
            )
        return Choice(settings, {}, [], {})

    def first_stages(
        self, work: Workspace, choice: Choice
    ) -> Iterator[tuple[Fold, Model]]:
        """Folds to teach a second stage, each with a first stage fitted on its past."""
        settings, kinds = choice.settings, choice.settings.possible_scorers()
        fold = replace(self.splits.val, origin=None)
        yield fold, work.model(settings, choice.weights, kinds)
        count = budget.further_folds(fold, kinds, settings)
        for number, fold in enumerate(
            islice(self.splits.further_folds(settings.num_val, settings.seed), count)
        ):
            yield fold, self.refit(fold.past, f"fold {number}", settings, kinds, fold)

    def refit(
        self,
        log: Log,
        stage: str,
        settings: Settings,
        kinds: list[type[Scorer]],
        fold: Fold | None,
    ) -> Model:
        work, weights = Workspace(log, self.options, stage), {}

        def remember(state: Any) -> None:
            if self._best is None or not self._best.merit:  # Nothing was validated.
                self._best = Trial(0, settings, state.weights)
                self._best_origin = fold.past_origin if fold else None

        for kind in kinds:
            if kind.is_trained:
                weights = work.train(kind, settings, on_epoch=remember).weights
        return work.model(settings, weights, kinds)

    def _affordable(self, settings: Settings) -> Settings:
        splits, ranks = self.splits, self.options.cluster.size
        if splits.val.past.time is None:
            settings = settings.fixing("recency", None).fixing("trend_share", 0.0)
            if settings.recency and splits.final.time is None:
                warnings.warn("'recency' has no effect without times", stacklevel=5)
        known, final = (
            budget.Degrees(g.pairs, ranks) for g in (self._known, splits.final)
        )
        settings = budget.within_budget(known, settings)
        is_audited = self.options.audit and splits.test is not None
        kinds = settings.possible_scorers()
        budget.check_memory(final, settings, self.options.device, kinds, is_audited)
        return settings

    def _test_lists(self, model: Model, fold: Fold) -> dict[str, Tensor]:
        k, repeats = model.settings.k, model.settings.repeats
        depth = budget.audit_depth(fold.future.size[0], k) if self.options.audit else k
        half_life = None
        if repeats:
            past = self.splits.val.past
            plain = Model(model.settings, past, past.pairs, [])
            validator = validator_of(self.splits.val, model.settings)
            half_life = _best_of("repeat_half_life", validator, plain.by_own_items)
        models = {"model": model} | evaluation.baselines(model, half_life)
        options: dict[str, Any] = {"left_out": self.splits.left_out}
        options |= {"cluster": self.options.cluster, "progress": self.options.progress}
        return {
            name: evaluation.lists_for_test(each, fold, depth, repeats, **options)
            for name, each in models.items()
        }

    def _half_life(self, log: Log) -> float | None:
        """That under which popularity best foretells the log's own latest rows."""
        if log.time is None:
            return None
        fold = latest_share(log, _RECENT_SHARE).without_later_nodes()
        users = fold.targets(self.settings.repeats).degree.nonzero()[:, 0]
        validator = validator_of(fold, self.settings, users=users)
        plain = Model(self.settings, fold.past, fold.past.pairs, [])
        return _best_of("half_life", validator, plain.by_popularity)

    def _remember(self, trial: Trial) -> None:
        if self._best is None or trial.merit >= self._best.merit:
            self._best = trial


def _best_of(name: str, validator: Validator, build: Any) -> Any:
    """The value of a setting's grid whose model validates best."""
    if not len(validator):
        return None
    return max(
        GRIDS[name], key=lambda value: sum(validator(served_by(build(value))).values())
    )

"""One fit: search, train a second stage, test, and train on all rows."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import torch

from torch_geometric_cagcn.apps.recommender.fit import costs, evaluation
from torch_geometric_cagcn.apps.recommender.fit.gating import (
    gate_for_paths,
    gate_for_table,
)
from torch_geometric_cagcn.apps.recommender.fit.inputs import FitData
from torch_geometric_cagcn.apps.recommender.fit.planning import (
    plan_settings,
    scorers_to_fit,
)
from torch_geometric_cagcn.apps.recommender.fit.search import BestSoFar, choose_settings
from torch_geometric_cagcn.apps.recommender.fit.second_stage import (
    RankerTrainer,
    fit_second_stage,
)
from torch_geometric_cagcn.apps.recommender.fit.self_audit import TestedModel
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage, WarmStart
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.module import UserModule
from torch_geometric_cagcn.apps.recommender.state import Provenance, State
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.metrics.validation import sample_users
from torch_geometric_cagcn.progress import OverallProgress
from torch_geometric_cagcn.training.state import History, TrainState
from torch_geometric_cagcn.training.store import RunStore

_PUBLISHED_NOTE = (
    "Published protocol: negatives avoided the test items, and the best epoch was "
    "picked on the test data. These scores are optimistic."
)


def fit(
    data: FitData,
    provenance: Provenance,
    requested: Settings,
    store: RunStore,
    device: torch.device,
    progress: bool = False,
    module: UserModule | None = None,
    search: bool = True,
    on_interrupt: Callable[[State], None] | None = None,
) -> State:
    """Without ``search``, ``requested.tune`` only says which scorers to fit.

    After Ctrl-C, ``on_interrupt`` gets the best model so far, if there is one.
    """
    splits, best = data.splits, BestSoFar()
    content = [each.value for each in data.content or ()]
    given = splits.val, splits.test, data.guests, *content
    store.begin(given, asdict(requested), device)
    graph = Graph(
        splits.final, device, store.cluster, progress, data.content, data.guests
    )
    final = Stage("everything", graph, store, module)
    is_audited = provenance.audit and splits.test is not None
    settings = plan_settings(requested, splits, final, is_audited)

    def state_of(model: Model, metrics: dict[str, Any]) -> State:
        parts = data.catalogue, data.left_out, provenance, metrics, requested
        return State(model, *parts, data.guests).with_current_profile()

    try:
        with OverallProgress(costs.progress_weights(splits, settings), progress) as bar:
            result = _train(final, splits, settings, search, is_audited, best, bar)
    except KeyboardInterrupt:
        if on_interrupt is not None and (partial_model := best.model_on(final)):
            on_interrupt(state_of(partial_model, {"interrupted": True}))
        raise
    model, metrics, history, tested = result
    state = replace(state_of(model, metrics), history=history)
    if tested is None:
        return state
    audit = partial(
        tested.audit,
        k=settings.k,
        user_ids=data.test_ids.user_ids,
        item_ids=data.test_ids.item_ids,
        history=history,
        note=_audit_note(settings, metrics),
        exclude_seen=not settings.repeats,
    )
    return replace(state, audit=audit)


def _train(
    final: Stage,
    splits: Splits,
    settings: Settings,
    search: bool,
    is_audited: bool,
    best: BestSoFar,
    bar: OverallProgress,
) -> tuple[Model, dict[str, Any], History, TestedModel | None]:
    cold_weight = None
    if settings.rerank and settings.content_share:
        cold_weight = splits.cold_weight()
        splits = splits.with_cold_items(settings.seed)

    bar.begin("Choosing settings")
    stage = final.on("search", splits.val.past, splits.val.past_origin)
    if settings.path_gate and "paths" in settings.possible_scorers():
        stage.gates["paths"] = gate_for_paths(stage, settings)
    settings, validation, history, trained = choose_settings(
        stage, splits, settings, search, best
    )
    metrics: dict[str, Any] = {"protocol": settings.protocol, "split": splits.kind}
    metrics |= {"tuned": list(settings.tune), "validation": validation}
    if understanding := splits.final.meaning.describe():
        metrics["understanding"] = understanding

    if settings.gate != "none":
        bar.begin("Fitting the gate")
        gate, metrics["gate"] = gate_for_table(stage, trained, splits.val, settings)
        if gate is not None:
            stage.gates["embeddings"] = gate
    scorers = scorers_to_fit(settings)
    model = stage.model(settings, trained, scorers) if validation else None
    start = _warm_start(stage, model)

    second = None
    if settings.rerank:
        bar.begin("Training the second stage")
        second, metrics["second_stage"] = fit_second_stage(
            stage, model, splits, settings
        )
    if second is None:
        scorers = list(settings.shares())
    settings = replace(settings, rerank=second is not None, tune=())
    if settings.cold_weight is None:
        settings = replace(settings, cold_weight=cold_weight)

    def refit(stage: Stage, start: WarmStart | None) -> Model:
        def on_epoch(scorer: str, state: TrainState) -> None:
            best.offer(0, stage, settings, {scorer: state.weights})  # Not validated.

        model = stage.fit(settings, scorers, start, on_epoch)
        return model if second is None else second.attach(stage, model)

    bar.begin("Training on more rows")
    if settings.protocol == "published" and model is not None:
        model = replace(model, settings=settings)
    else:
        del model
        origin = None if splits.test is None else splits.test.past_origin
        stage = stage.on("known", splits.known, origin)
        model = refit(stage, start)
    if splits.test is None:
        return model, metrics, history, None

    bar.begin("Testing")
    scores, tested = _test(stage, model, splits, second, is_audited)
    if splits.test_is_slice:
        bar.begin("Training on the test rows too")
        start = _warm_start(stage, model)
        final.gates = stage.gates
        del model, stage
        if second is not None:
            second.fine_tune_ranker()
        model = refit(final, start)
    return model, scores | metrics, history, tested


def _warm_start(stage: Stage, model: Model | None) -> WarmStart | None:
    if model is None or model.settings.loss != "softmax":
        return None  # The paper's recipe starts afresh.
    return stage.start_from(model)


def _test(
    stage: Stage,
    model: Model,
    splits: Splits,
    second: RankerTrainer | None,
    is_audited: bool,
) -> tuple[dict[str, Any], TestedModel | None]:
    """The test scores, and what an audit needs. A slice that was cut from the training
    file also joins the ranker's examples, for the saved model.
    """
    settings, graph, fold = model.settings, stage.graph, splits.test
    assert fold is not None
    k, repeats, is_slice = settings.k, settings.repeats, splits.test_is_slice
    scores: dict[str, Any] = {}
    users = fold.targets(repeats).degree.nonzero()[:, 0]
    if is_slice and 0 < settings.max_test_users < len(users):
        scores["sampled_from_users"] = len(users)
        fold = fold.of_users(
            sample_users(users, settings.max_test_users, settings.seed)
        )

    ranked = None
    if is_slice and second is not None and model.second_stage is not None:
        ranked = second.add(fold, stage, model, model.second_stage.extractor)
    depth = costs.audit_depth(fold.future.size[0], k) if is_audited else k
    half_life = evaluation.best_own_half_life(splits.val, settings)
    lists = evaluation.test_lists(
        model, graph, fold, depth, repeats, half_life, splits.left_out, ranked
    )
    scores = evaluation.score_lists(lists, fold, [k], repeats) | scores
    if model.content is not None:
        scores |= evaluation.score_cold_items(lists, fold, k, repeats)
    if not is_audited:
        return scores, None
    tested = TestedModel(fold, lists, model)
    if is_slice or graph.cluster.size > 1:
        tested = tested.without_model(graph.progress, graph.cluster)
    return scores, tested


def _audit_note(settings: Settings, metrics: dict[str, Any]) -> str:
    if settings.protocol == "published":
        return _PUBLISHED_NOTE
    if total := metrics.get("sampled_from_users"):
        return f"These are a random sample of the {total:,} test users."
    return ""

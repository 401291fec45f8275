"""The analysis of CAGCN's authors: its gains over LightGCN by degree, and its cost.

Unlike ``compare``, it trains a bare ``CAGCN`` by the paper's recipe, and keeps each
run's lists in a file of its own, so that several processes can share the runs.
"""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.analysis.auditing.audit import audit_split
from torch_geometric_cagcn.analysis.auditing.findings import TITLES
from torch_geometric_cagcn.analysis.auditing.report import COLOURS, GREY
from torch_geometric_cagcn.analysis.auditing.statistics import (
    make_groups,
    summarize,
    t_interval,
)
from torch_geometric_cagcn.apps.compare import STUDY_FIGURE, STUDY_RUNS, STUDY_TABLE
from torch_geometric_cagcn.apps.compare.compare import split_rows
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.presets import PRESETS
from torch_geometric_cagcn.data import Interactions, synthetic_graph, write_csv
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.metrics.validation import Validator
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.storage.output_folder import OutputFolder, locked
from torch_geometric_cagcn.training import Trainer, TrainSettings, migration
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.store import RunStore, key_of
from torch_geometric_cagcn.training.validation import lists_of_module
from torch_geometric_cagcn.transforms import AddCIRWeights, CIRGate
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

_BASELINE = "LightGCN"
# Each model's preset, and the suffix of its presets for the paper's data sets.
_PRESETS = {
    _BASELINE: ("lightgcn", "lightgcn"),
    "CAGCN": ("cagcn", "cagcn-jc"),
    "CAGCN*": ("cagcn-star", "cagcn-star-jc"),
    "CAGCN*, uniform": ("cagcn-uniform", "cagcn-star-jc"),
    "CAGCN, gated": ("cagcn-gate", "cagcn-star-jc"),
}
_ALWAYS_RUN = ("lightgcn", "cagcn", "cagcn-star", "cagcn-uniform")
_CURE = "delete it to train that run again"
_RESULTS = ("lists", "history", "cir_seconds")
_METRICS = ("recall", "precision", "f1", "ndcg")
_CIR_LINES = {"mean_cir": "with the self term", "mean_cir_without_self": "without it"}
_COLUMNS = (
    *("part", "model", "seed", "metric", "group", "degree", "users"),
    *("value", "low", "high", "expected"),
)


@dataclass(frozen=True)
class Recipe:
    """Everything that determines a run, apart from the data."""

    model: str
    architecture: dict[str, Any]  # Arguments of `CAGCN`.
    settings: TrainSettings
    protocol: str


@dataclass(frozen=True)
class FinishedRun:
    recipe: Recipe
    lists: Tensor  # Each user's best unseen items.
    history: History  # Its seconds leave out CIR and validation.
    cir_seconds: float

    def learning_curve(self) -> pd.DataFrame:
        """The ``epoch``, ``seconds`` (with CIR) and ``recall`` of each validation."""
        history = pd.DataFrame(self.history)
        history["recall"] = history.get(f"recall@{self.recipe.settings.k}", np.nan)
        history["seconds"] += self.cir_seconds
        return history[["epoch", "seconds", "recall"]].dropna()


def recipes(
    benchmark: str | None,
    seeds: int,
    protocol: str,
    extra: Sequence[str] = (),
    **changes: Any,
) -> list[Recipe]:
    """The paper's three models, the control without CIR and the ``extra`` presets, with
    the paper's settings for ``benchmark`` if there are any.

    Unless it is given, the learning rate grows with the square root of the batch size.
    """
    paper = TrainSettings(**changes)
    if "lr" not in changes:
        growth = math.sqrt(paper.batch_size / TrainSettings.batch_size)
        paper = replace(paper, lr=paper.lr * growth)
    if protocol == "published":
        if extra:
            raise InputError(
                "A gate is fitted on validation data, which the published protocol "
                "lacks; use the clean one"
            )
        # The paper scores every test user, and never stops early.
        paper = replace(paper, max_val_users=2**31, patience=paper.epochs)
    planned = []
    for seed in range(seeds):
        for model, (general, suffix) in _PRESETS.items():
            if general not in (*_ALWAYS_RUN, *extra):
                continue
            preset = PRESETS[f"{benchmark}-{suffix}" if benchmark else general]
            names = "embedding_dim", "num_layers", "gamma", "fusion"
            architecture = {name: getattr(preset, name) for name in names}
            settings = replace(paper, l2=preset.l2, seed=seed)
            planned.append(Recipe(model, architecture, settings, protocol))
    return planned


def run_study(
    folder: OutputFolder,
    train: Interactions,
    test: Interactions | None,
    planned: Sequence[Recipe],
    *,
    starts: list[int],
    title: str,
    device: torch.device,
    overwrite: bool,
    progress: bool,
) -> pd.DataFrame:
    """Trains the missing runs, writes the table and the figure, and returns the table.

    Without ``overwrite``, it refuses a folder with a study of other data or options.
    """
    # All seeds share one split, so that a user's scores can be averaged over them.
    _, split, _, num_new_users = split_rows(train, test, seed=0)
    if num_new_users:
        warn(
            f"{num_new_users:,} test users have no training interaction, and are left "
            "out: no model can learn their embeddings"
        )
    out = folder.path
    record, lock = out / STUDY_RUNS / "study.json", out / STUDY_RUNS / "results.lock"
    options = {"groups": starts, "runs": [asdict(recipe) for recipe in planned]}
    cure = (
        f"pass another {argument('out')}, or {argument('overwrite')}, which reuses the "
        "runs that still apply"
    )

    def record_options(must_match: bool) -> None:
        has_results = (out / STUDY_TABLE).exists() or (out / STUDY_FIGURE).exists()
        if must_match and has_results and not record.exists():
            raise InputError(f"'{out}' holds other results; {cure}")
        store = RunStore(record, must_match, kind="study", cure=cure)
        store.begin(_edges(split), {"choice of options": options})
        store.save()

    # `folder` refuses a second process, so copies of the study wait at a lock first.
    with locked(lock, wait=True), folder:
        record_options(must_match=not overwrite)
    runs = finish_runs(out / STUDY_RUNS, split, planned, device, progress)
    table = study_table(split, runs, starts)
    with locked(lock, wait=True), folder, folder.replacing() as new:
        record_options(must_match=True)  # Another study may have overwritten them.
        write_csv(table.assign(protocol=planned[0].protocol), new / STUDY_TABLE)
        _plot(table, runs, title).savefig(new / STUDY_FIGURE, dpi=100)
    return table


def finish_runs(
    folder: Path,
    split: HeteroData,
    planned: Sequence[Recipe],
    device: torch.device,
    progress: bool = False,
) -> list[FinishedRun]:
    """Trains the missing runs, and waits for those that other processes hold.

    ``split`` has the test pairs as its ``edge_label_index``. Each run has a file in
    ``folder``, which is named after its recipe and its data.
    """
    is_warm = False
    files = [_file_of(folder, split, recipe) for recipe in planned]
    for may_wait in (False, True):
        for recipe, file in zip(planned, files, strict=True):
            lock = FileLock(file.with_suffix(".lock"))
            with suppress(Timeout), lock.acquire(blocking=may_wait):
                migration.rename_study_run(
                    file, *_edges(split), _describe(recipe, split)
                )
                if file.exists():
                    continue
                if not is_warm:
                    _warm_up(recipe, device)
                    is_warm = True
                _train(recipe, split, file, device, progress)
    return [_load(recipe, file) for recipe, file in zip(planned, files, strict=True)]


def _edges(split: HeteroData) -> tuple[Tensor, Tensor]:
    """The training pairs and the test pairs."""
    return split[USER_TO_ITEM].edge_index, split[USER_TO_ITEM].edge_label_index


def _describe(recipe: Recipe, split: HeteroData) -> str:
    facts = [recipe.architecture, vars(recipe.settings), recipe.protocol]
    return json.dumps([*facts, split.num_nodes], sort_keys=True)


def _file_of(folder: Path, split: HeteroData, recipe: Recipe) -> Path:
    model, seed = _PRESETS[recipe.model][0], recipe.settings.seed
    job = fingerprint(*_edges(split), _describe(recipe, split))
    return folder / f"{model}-{seed}-{job}.safetensors"


def _load(recipe: Recipe, file: Path) -> FinishedRun:
    saved = RunStore(file, resume=True, kind="study-run", cure=_CURE).results
    lists, history, seconds = (saved[key_of({"result": name})] for name in _RESULTS)
    return FinishedRun(recipe, lists.long(), history, seconds)


def _train(
    recipe: Recipe, split: HeteroData, file: Path, device: torch.device, progress: bool
) -> None:
    checkpoint = file.with_suffix(".checkpoint")
    trainer = _trainer(recipe, split, device, progress)
    started = time.perf_counter()
    graph = trainer.transform(split)
    cir_seconds = time.perf_counter() - started if trainer.model.gamma else 0.0

    if recipe.protocol == "clean":
        train = split.clone()
        del train[USER_TO_ITEM].edge_label_index
        history = trainer.fit(train, checkpoint=checkpoint, resume=True)
    else:
        history = _train_as_published(recipe, trainer, split, graph, checkpoint)

    depth = min(recipe.settings.k, trainer.model.num_items)
    lists = trainer.model.recommend(graph, k=depth)[0].int().cpu()
    store = RunStore(file, kind="study-run")
    for name, value in zip(_RESULTS, (lists, history, cir_seconds), strict=True):
        store.results[key_of({"result": name})] = value
    store.save()
    checkpoint.unlink(missing_ok=True)


def _train_as_published(
    recipe: Recipe,
    trainer: Trainer,
    split: HeteroData,
    graph: HeteroData,
    checkpoint: Path,
) -> History:
    """Validates on the test pairs, and draws no negative among them."""
    settings, truth = recipe.settings, GroundTruth(split)
    store = RunStore(checkpoint, resume=True, kind="trainer-checkpoint", cure=_CURE)
    store.begin([torch.cat(_edges(split), dim=1)], asdict(settings))
    pairs = torch.stack([truth.user, truth.item])
    targets = Csr.from_edges(pairs, (truth.num_users, truth.num_items))[0]
    validator = Validator(targets, settings.k, settings.max_val_users, settings.seed)
    recommend = partial(lists_of_module, trainer.model, graph, settings.k)
    return trainer.run(
        graph,
        partial(validator, recommend),
        avoid=split[USER_TO_ITEM].edge_label_index,
        state=store.states.setdefault(key_of({"stage": "published"}), trainer.start()),
        on_epoch=lambda state: store.save_if_due(),
        label=f"{recipe.model}, seed {settings.seed}",
    ).history


def _trainer(
    recipe: Recipe, data: HeteroData, device: torch.device, progress: bool
) -> Trainer:
    size = data["user"].num_nodes, data["item"].num_nodes
    model = CAGCN(*size, **recipe.architecture).to(device)
    preset = PRESETS[_PRESETS[recipe.model][0]]
    add_weights = AddCIRWeights(metric=preset.metric, progress=progress)
    gate = None
    if preset.gate != "none":
        gate = CIRGate(preset.gate, recipe.settings.seed, progress=progress)

    def weighted(graph: HeteroData) -> HeteroData:
        graph = graph.clone().cpu()  # CIR's kernels are on the CPU.
        graph = add_weights(graph) if model.gamma else graph
        return graph.to(device)

    return Trainer(model, recipe.settings, weighted, progress, gate=gate)


def _warm_up(recipe: Recipe, device: torch.device) -> None:
    """Keeps compilation and device start-up out of the first run's times."""
    settings = replace(recipe.settings, epochs=1, batch_size=64)
    brief = replace(recipe, model=_BASELINE, architecture={}, settings=settings)
    data = synthetic_graph(200, 200, 1000)
    _trainer(brief, data, device, progress=False).fit(data, refit=False)


def study_table(
    split: HeteroData, runs: Sequence[FinishedRun], starts: Sequence[int]
) -> pd.DataFrame:
    """The column ``part`` says what a row is:

    - ``train_degree``, ``test_degree``: a metric in a group of users or in ``all``,
      with the value that is ``expected`` of random lists;
    - ``gain``: the same minus LightGCN's, user by user;
    - ``cir``: mean Jaccard CIR by training degree;
    - ``run``: one seed's scores and times.

    A user's score is their mean over the seeds, and ``low`` and ``high`` bound a 95%
    interval over users. Groups of training degree begin at ``starts``.
    """
    lists = {str(place): run.lists for place, run in enumerate(runs)}
    by_run = audit_split(split, lists, runs[0].recipe.settings.k).per_user
    by_run = by_run.rename(columns={"model": "run"})
    by_run["model"] = [runs[int(place)].recipe.model for place in by_run["run"]]
    means = by_run.groupby(["model", "user"], sort=False).mean(numeric_only=True)
    users = means.loc[_BASELINE]
    everyone = pd.Series("all", users.index)
    groups = {
        "train_degree": make_groups(users["train_degree"].astype(int), starts, 8),
        "test_degree": make_groups(users["test_degree"].astype(int), "log", 8),
    }

    def group_rows(values: pd.Series, by: str, chance: Any = np.nan) -> pd.DataFrame:
        frame = pd.DataFrame({"value": values, "degree": users[by], "expected": chance})
        parts = []
        for labels in everyone, groups[by]:
            grouped = frame.groupby(labels, observed=True)
            stats = summarize(grouped["value"])
            low, high = t_interval(stats)
            parts.append(grouped.mean().assign(users=stats["size"], low=low, high=high))
        return pd.concat(parts).reset_index(names="group").assign(metric=values.name)

    tables = [
        group_rows(users[n], "train_degree").assign(part="cir") for n in _CIR_LINES
    ]
    for model, metric in product(means.index.unique("model"), _METRICS):
        scores = means.loc[model]
        for by in groups:
            table = group_rows(scores[metric], by, scores[f"chance_{metric}"])
            tables.append(table.assign(part=by, model=model))
        if model != _BASELINE:
            table = group_rows(scores[metric] - users[metric], "train_degree")
            tables.append(table.assign(part="gain", model=model))
    tables.append(pd.DataFrame(_run_rows(runs, by_run)))
    table = pd.concat(tables, ignore_index=True).reindex(columns=_COLUMNS)
    table = table.astype({"seed": "Int64", "users": "Int64"})
    return table.sort_values("part", kind="stable", ignore_index=True)


def _run_rows(runs: Sequence[FinishedRun], by_run: pd.DataFrame) -> Iterator[dict]:
    """As in the paper, a model is timed until it matches LightGCN's best validation."""
    scores = by_run.groupby("run")[["recall", "ndcg"]].mean()
    baselines = {r.recipe.settings.seed: r for r in runs if r.recipe.model == _BASELINE}
    for place, run in enumerate(runs):
        model, seed = run.recipe.model, run.recipe.settings.seed
        values = {**scores.loc[str(place)], "cir_seconds": run.cir_seconds}
        curve, target = run.learning_curve(), baselines[seed].learning_curve()
        matches = curve[curve["recall"] >= target["recall"].max()]
        if len(matches):
            epoch, seconds, _ = matches.iloc[0]
            saved = 1 - seconds / target.loc[target["recall"].idxmax(), "seconds"]
            values |= {"epochs_to_match": epoch, "seconds_to_match": seconds}
            values |= {"time_saved": saved}
        for metric, value in values.items():
            row = {"model": model, "seed": seed, "metric": metric, "value": value}
            yield {"part": "run", **row}


def _plot(table: pd.DataFrame, runs: Sequence[FinishedRun], title: str) -> Figure:
    """Three rows: scores and CIR by training degree; gains, and Recall against time;
    and four metrics by test degree, beside those of random lists.
    """
    k = runs[0].recipe.settings.k
    table = table[table["group"] != "all"]
    models = dict.fromkeys(run.recipe.model for run in runs)
    colours = dict(zip(models, COLOURS, strict=False))
    figure = Figure(figsize=(12, 9.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    rows = figure.add_gridspec(3)
    scores, gains, levels = (
        figure.add_subfigure(rows[place]).subplots(1, count)
        for place, count in enumerate((3, 3, 4))
    )

    def select(part: str, metric: str) -> pd.DataFrame:
        return table[(table["part"] == part) & (table["metric"] == metric)]

    for place, metric in enumerate(("recall", "ndcg")):
        name = f"{TITLES[metric]}@{k}"
        _plot_groups(scores[place], select("train_degree", metric), colours, name)
        _plot_groups(gains[place], select("gain", metric), colours, f"Gain in {name}")
        gains[place].axhline(0, color=GREY, linewidth=1)
    scores[0].legend(frameon=False)

    cir = table[table["part"] == "cir"]
    cir_colours = dict(zip(_CIR_LINES.values(), COLOURS[3:], strict=False))
    cir = cir.assign(model=cir["metric"].map(_CIR_LINES))
    _plot_groups(scores[2], cir, cir_colours, "Mean CIR")
    scores[2].set_ylim(bottom=0)
    scores[2].legend(frameon=False)

    for run in runs:
        curve, colour = run.learning_curve(), colours[run.recipe.model]
        gains[2].plot(curve["seconds"], curve["recall"], color=colour, linewidth=1)
    validated_on = "Test" if runs[0].recipe.protocol == "published" else "Validation"
    gains[2].set(
        xlabel="Seconds of CIR and training", ylabel=f"{validated_on} Recall@{k}"
    )

    for axes, metric in zip(levels, _METRICS, strict=True):
        for model, own in select("test_degree", metric).groupby("model", sort=False):
            axes.plot(own["degree"], own["value"], "o-", c=colours[model], ms=3)
        axes.plot(
            own["degree"], own["expected"], "--", c=GREY, label="expected at random"
        )
        axes.set(xscale="log", xlabel="Test degree", ylabel=f"{TITLES[metric]}@{k}")
        axes.set_yscale("log", nonpositive="mask")
    levels[0].legend(frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#eaecf0")
    return figure


def _plot_groups(
    axes: Axes, table: pd.DataFrame, colours: dict[str, str], label: str
) -> None:
    for place, (model, rows) in enumerate(table.groupby("model", sort=False)):
        x = np.arange(len(rows)) + 0.08 * place  # Shifted, so that bars do not overlap.
        error = rows["high"] - rows["value"]
        style: dict = {"color": colours[model], "markersize": 4, "elinewidth": 0.8}
        axes.errorbar(x, rows["value"], error, fmt="o-", label=model, **style)
    groups = table["group"].unique()
    axes.set_xticks(
        range(len(groups)), groups, rotation=30, horizontalalignment="right"
    )
    axes.set(xlabel="Training degree", ylabel=label)

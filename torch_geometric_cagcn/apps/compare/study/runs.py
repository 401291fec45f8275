"""Training each model with each seed, once, in any number of processes."""

import json
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.config.presets import PRESETS
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.metrics.truth import GroundTruth
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.training import Trainer, TrainSettings, migration
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.store import RunStore, key_of
from torch_geometric_cagcn.training.validation import Validator, lists_of_module
from torch_geometric_cagcn.transforms import AddCIRWeights, CIRGate
from torch_geometric_cagcn.utils.relations import USER_TO_ITEM

BASELINE = "LightGCN"
# Each model's preset, and the ending of its presets for the paper's data sets.
_PRESETS = {
    BASELINE: ("lightgcn", "lightgcn"),
    "CAGCN": ("cagcn", "cagcn-jc"),
    "CAGCN*": ("cagcn-star", "cagcn-star-jc"),
    "CAGCN, gated": ("cagcn-gate", "cagcn-star-jc"),
}
_OF_THE_PAPER = ("lightgcn", "cagcn", "cagcn-star")
_CURE = "delete it to train that run again"
_RESULTS = ("lists", "history", "cir_seconds")


@dataclass(frozen=True)
class Recipe:
    """All that decides a run, apart from the data."""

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


def recipes(
    benchmark: str | None,
    seeds: int,
    protocol: str,
    further: Sequence[str] = (),
    **changes: Any,
) -> list[Recipe]:
    """The paper's three models and the ``further`` presets, with the paper's settings
    for ``benchmark`` if there are any.

    Unless it is given, the learning rate grows with the square root of the batch size.
    """
    paper = TrainSettings(**changes)
    if "lr" not in changes:
        growth = math.sqrt(paper.batch_size / TrainSettings.batch_size)
        paper = replace(paper, lr=paper.lr * growth)
    if protocol == "published":
        if further:
            raise InputError(
                "A gate is fitted on validation data, which the published protocol "
                "lacks; use the clean one"
            )
        # The paper scores every test user, and never stops early.
        paper = replace(paper, max_val_users=2**31, patience=paper.epochs)
    found = []
    for seed in range(seeds):
        for model, (general, row) in _PRESETS.items():
            if general not in (*_OF_THE_PAPER, *further):
                continue
            preset = PRESETS[f"{benchmark}-{row}" if benchmark else general]
            names = "embedding_dim", "num_layers", "gamma", "fusion"
            architecture = {name: getattr(preset, name) for name in names}
            settings = replace(paper, l2=preset.l2, seed=seed)
            found.append(Recipe(model, architecture, settings, protocol))
    return found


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
    train, test = edges_of_split(split)
    is_warm = False
    files = [_file_of(folder, split, recipe) for recipe in planned]
    for may_wait in (False, True):
        for recipe, file in zip(planned, files, strict=True):
            lock = FileLock(file.with_suffix(".lock"))
            with suppress(Timeout), lock.acquire(blocking=may_wait):
                migration.rename_study_run(file, train, test, _describe(recipe, split))
                if file.exists():
                    continue
                if not is_warm:
                    _warm_up(recipe, device)
                    is_warm = True
                _train(recipe, split, file, device, progress)
    return [_load(recipe, file) for recipe, file in zip(planned, files, strict=True)]


def edges_of_split(split: HeteroData) -> list[Tensor]:
    """The training pairs and the test pairs."""
    return [split[USER_TO_ITEM].edge_index, split[USER_TO_ITEM].edge_label_index]


def _describe(recipe: Recipe, split: HeteroData) -> str:
    facts = [recipe.architecture, vars(recipe.settings), recipe.protocol]
    return json.dumps([*facts, split.num_nodes], sort_keys=True)


def _file_of(folder: Path, split: HeteroData, recipe: Recipe) -> Path:
    model, seed = _PRESETS[recipe.model][0], recipe.settings.seed
    job = fingerprint(*edges_of_split(split), _describe(recipe, split))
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
    store.begin([torch.cat(edges_of_split(split), dim=1)], asdict(settings))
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
        gate = CIRGate(preset.gate, recipe.settings.seed)

    def weighted(graph: HeteroData) -> HeteroData:
        graph = graph.clone().cpu()  # CIR's kernels are on the CPU.
        graph = add_weights(graph) if model.gamma else graph
        return graph.to(device)

    return Trainer(model, recipe.settings, weighted, progress, gate=gate)


def _warm_up(recipe: Recipe, device: torch.device) -> None:
    """Keeps compiling and starting the device out of the first run's times."""
    settings = replace(recipe.settings, epochs=1, batch_size=64)
    brief = replace(recipe, model=BASELINE, architecture={}, settings=settings)
    data = synthetic_graph(200, 200, 1000)
    _trainer(brief, data, device, progress=False).fit(data, refit=False)

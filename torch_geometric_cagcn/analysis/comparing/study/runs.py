"""Training each model with each seed, once, in any number of processes."""

import json
import math
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn import storage
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.metrics.truth import Truth
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training import PRESETS, Trainer, TrainSettings
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.store import RunStore, key_of
from torch_geometric_cagcn.training.validation import Validator, lists_of_module
from torch_geometric_cagcn.transforms import AddCIRWeights

BASELINE = "LightGCN"
# Each model's preset, and the ending of its presets for the paper's data sets.
_PRESETS = {
    BASELINE: ("lightgcn", "lightgcn"),
    "CAGCN": ("cagcn", "cagcn-jc"),
    "CAGCN*": ("cagcn-star", "cagcn-star-jc"),
}
_KIND, _VERSION = "study-run", 1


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
    benchmark: str | None, seeds: int, protocol: str, **changes: Any
) -> list[Recipe]:
    """The paper's three models, with its settings for ``benchmark`` if there are any.

    Unless it is given, the learning rate grows with the square root of the batch size.
    """
    paper = TrainSettings(**changes)
    if "lr" not in changes:
        growth = math.sqrt(paper.batch_size / TrainSettings.batch_size)
        paper = replace(paper, lr=paper.lr * growth)
    if protocol == "published":
        # The paper scores every test user, and never stops early.
        paper = replace(paper, max_val_users=2**31, patience=paper.epochs)
    found = []
    for seed in range(seeds):
        for model, (general, row) in _PRESETS.items():
            preset = PRESETS[f"{benchmark}-{row}" if benchmark else general]
            names = "embedding_dim", "num_layers", "gamma", "fusion"
            architecture = {name: getattr(preset, name) for name in names}
            settings = replace(paper, l2=preset.l2, seed=seed)
            found.append(Recipe(model, architecture, settings, protocol))
    return found


class RunFolder:
    """The runs on one split, each in a file that is named after its recipe and data.

    ``split`` has the test pairs as its ``edge_label_index``.
    """

    def __init__(
        self, path: Path, split: HeteroData, device: torch.device, progress: bool
    ) -> None:
        self.path, self.split, self.device = path, split, device
        self.progress, self._is_warm = progress, False
        store = split[USER_TO_ITEM]
        self._edges = torch.cat([store.edge_index, store.edge_label_index], dim=1)
        self.checksum = zlib.crc32(self._edges.numpy().data, store.num_edges)

    def finish(self, recipes: Iterable[Recipe]) -> list[FinishedRun]:
        """Trains the missing runs, and waits for those that other processes hold."""
        files = [(recipe, self._file(recipe)) for recipe in recipes]
        for may_wait in (False, True):
            for recipe, file in files:
                lock = FileLock(file.with_suffix(".lock"))
                with suppress(Timeout), lock.acquire(blocking=may_wait):
                    if not file.exists():
                        self._train(recipe, file)
        return [self._load(recipe, file) for recipe, file in files]

    def _file(self, recipe: Recipe) -> Path:
        facts = [recipe.architecture, vars(recipe.settings), recipe.protocol]
        text = json.dumps([*facts, self.split.num_nodes], sort_keys=True)
        model = _PRESETS[recipe.model][0]
        checksum = zlib.crc32(text.encode(), self.checksum)
        return self.path / f"{model}-{recipe.settings.seed}-{checksum:08x}.safetensors"

    def _load(self, recipe: Recipe, file: Path) -> FinishedRun:
        cure = "delete it to train that run again"
        header, tensors = storage.read(file, _KIND, _VERSION, cure)
        lists = tensors["lists"].long()
        return FinishedRun(recipe, lists, header["history"], header["cir_seconds"])

    def _train(self, recipe: Recipe, file: Path) -> None:
        if not self._is_warm:
            self._warm_up(recipe)
        checkpoint, settings = file.with_suffix(".checkpoint"), recipe.settings
        trainer = self._trainer(recipe, self.split, self.progress)
        started = time.perf_counter()
        graph = trainer.transform(self.split)
        cir_seconds = time.perf_counter() - started if trainer.model.gamma else 0.0

        if recipe.protocol == "clean":
            train = self.split.clone()
            del train[USER_TO_ITEM].edge_label_index
            history = trainer.fit(train, checkpoint=checkpoint, resume=True)
        else:
            saved = RunStore(checkpoint, True, kind="trainer-checkpoint")
            saved.begin([self._edges], asdict(settings))
            key, truth = key_of({"stage": "published"}), Truth(self.split)
            pairs = torch.stack([truth.user, truth.item])
            targets = Csr.from_edges(pairs, (truth.num_users, truth.num_items))[0]
            validator = Validator(
                targets, settings.k, settings.max_val_users, settings.seed
            )
            history = trainer.run(
                graph,
                partial(
                    validator,
                    partial(lists_of_module, trainer.model, graph, settings.k),
                ),
                avoid=self.split[USER_TO_ITEM].edge_label_index,
                state=saved.states.setdefault(key, trainer.start()),
                on_epoch=lambda state: saved.save_if_due(),
                label=f"{recipe.model}, seed {settings.seed}",
            ).history

        depth = min(settings.k, trainer.model.num_items)
        lists = trainer.model.recommend(graph, k=depth)[0].int().cpu()
        header = {"history": history, "cir_seconds": cir_seconds}
        storage.write(file, _KIND, _VERSION, header, {"lists": lists})
        checkpoint.unlink(missing_ok=True)

    def _trainer(self, recipe: Recipe, data: HeteroData, progress: bool) -> Trainer:
        size = data["user"].num_nodes, data["item"].num_nodes
        model = CAGCN(*size, **recipe.architecture).to(self.device)

        def weighted(graph: HeteroData) -> HeteroData:
            graph = graph.clone().cpu()  # CIR's kernels are on the CPU.
            graph = AddCIRWeights(progress=progress)(graph) if model.gamma else graph
            return graph.to(self.device)

        return Trainer(model, recipe.settings, weighted, progress)

    def _warm_up(self, recipe: Recipe) -> None:
        """Keeps compiling and starting the device out of the first run's times."""
        settings = replace(recipe.settings, epochs=1, batch_size=64)
        brief = replace(recipe, architecture={}, settings=settings)
        data = synthetic_graph(200, 200, 1000)
        self._trainer(brief, data, progress=False).fit(data, refit=False)
        self._is_warm = True

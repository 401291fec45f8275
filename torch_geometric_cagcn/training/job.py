"""The whole job on one split: choose, refit, score on test, and refit on everything."""

import copy
import json
import warnings
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR
from torch_geometric_cagcn.relations import USER_TO_ITEM
from torch_geometric_cagcn.training.cost import Cost
from torch_geometric_cagcn.training.fitter import Fitter
from torch_geometric_cagcn.training.journal import Journal
from torch_geometric_cagcn.training.memory import check_memory
from torch_geometric_cagcn.training.scoring import lists_for_test
from torch_geometric_cagcn.training.search import Candidate, Choice, Search
from torch_geometric_cagcn.training.settings import Settings
from torch_geometric_cagcn.training.trained import Trained
from torch_geometric_cagcn.training.validation import Validation

_MAX_LIST_ENTRIES = 4 * 10**7


@dataclass(frozen=True)
class Splits:
    """The graphs of a job, as :func:`interaction_graph` names their parts.

    ``val`` and ``test`` have held-out pairs as ``edge_label_index``; ``test`` may have
    further nodes after those of the others. Under the published protocol ``val`` is
    ``test``.
    """

    val: HeteroData  # Its edges train the candidates.
    known: HeteroData  # Those edges, and the validation pairs.
    test: HeteroData | None = None
    everything: HeteroData | None = None  # Set if the saved model learns `test` too.


class Outcome(NamedTuple):
    trained: Trained
    choice: Choice
    lists: dict[str, Tensor]  # For the users of `test`.


class Job:
    def __init__(
        self,
        splits: Splits,
        settings: Settings,
        device: torch.device,
        checkpoint: Path | None = None,
        progress: bool = False,
    ) -> None:
        self.splits, self.settings = splits, settings
        self.device, self.progress = device, progress
        self.journal = self._journal(checkpoint, self._identity())
        self._best: Candidate | None = None

    def run(self, resume: bool = False) -> Outcome:
        splits = self.splits
        self._check_size(splits.everything or splits.known)
        if resume:
            shape = splits.known.num_nodes, self.settings.embedding_dim
            self.journal.load(self.device, shape)
        settings = Cost(splits.known).without_costly_parts(self.settings)
        choice = self._choose(settings)
        fitter, table = self._fitter(splits.known), choice.table
        if settings.protocol == "clean":
            table = self._refit("Refitting", fitter, choice)
        trained, lists = fitter.assemble(choice.settings, table), {}
        if splits.test is not None:
            k, num_users = settings.k, splits.test["user"].num_nodes
            depth = max(min(DEPTH_FACTOR * k, _MAX_LIST_ENTRIES // num_users), k)
            lists = lists_for_test(
                trained, splits.test, depth, fitter.recommend, self.progress
            )
        if splits.everything is not None:
            del trained, table
            fitter = self._fitter(splits.everything)
            table = self._refit("Refitting on everything", fitter, choice)
            trained = fitter.assemble(choice.settings, table)
        return Outcome(trained, choice._replace(table=None), lists)

    def best_so_far(self) -> Trained | None:
        """After an interruption: the best candidate, on the graph of all edges."""
        if self._best is None:
            return None
        fitter = self._fitter(self.splits.everything or self.splits.known)
        return fitter.assemble(self._best.settings, self._best.table)

    def _choose(self, settings: Settings) -> Choice:
        split, avoid = self.splits.val, None
        if settings.protocol == "published":
            avoid = split[USER_TO_ITEM].edge_label_index
        validation = Validation(split, settings)
        if validation:
            search = Search(self._fitter(split), validation, self._offer, avoid)
            choice = search.run(settings)
            self._best = Candidate(torch.inf, choice.settings, choice.table)
            return choice
        if settings.num_val:
            warnings.warn(
                "Too few interactions to cut validation data, so nothing is tuned",
                stacklevel=2,
            )
        return Choice(settings, {}, [], None)

    def _refit(self, name: str, fitter: Fitter, choice: Choice) -> Tensor | None:
        settings = choice.settings
        if settings.blend == 1:
            return None
        state = fitter.train(
            name,
            settings,
            watch=lambda s: self._offer(
                Candidate(0, settings, s.weights["embedding.weight"])
            ),
        )
        return state.weights["embedding.weight"]

    def _offer(self, candidate: Candidate) -> None:
        if self._best is None or candidate.merit >= self._best.merit:
            self._best = candidate

    def _identity(self) -> dict[str, object]:
        """What a checkpoint must share with this job."""
        crc = 0
        for graph in (self.splits.val, self.splits.test):
            if graph is not None:
                store = graph[USER_TO_ITEM]
                for pairs in (store.edge_index, store.edge_label_index):
                    crc = zlib.crc32(pairs.contiguous().numpy(), crc)
        return json.loads(
            json.dumps({"data or split": crc, **asdict(self.settings)}, default=float)
        )

    def _fitter(self, data: HeteroData) -> Fitter:
        return Fitter(self._on_device(data), self.journal, self.progress)

    def _on_device(self, data: HeteroData) -> HeteroData:
        return copy.copy(data).to(self.device, "edge_index")

    def _journal(self, path: Path | None, identity: dict[str, object]) -> Journal:
        return Journal(path, identity)

    def _check_size(self, data: HeteroData) -> None:
        check_memory(data, self.settings, self.device)

"""The steps of :meth:`Recommender.fit`, from the user's arguments to a job's result."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from torch_geometric_cagcn import data
from torch_geometric_cagcn.cluster import ProcessGroup
from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.interactions import from_rows
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.catalogue import Catalogue
from torch_geometric_cagcn.recommender.folds import Fold
from torch_geometric_cagcn.recommender.log import Log
from torch_geometric_cagcn.recommender.self_audit import TestedModel
from torch_geometric_cagcn.recommender.splitting import make_splits
from torch_geometric_cagcn.recommender.tuning.checkpoint import Checkpoint
from torch_geometric_cagcn.recommender.tuning.job import Job
from torch_geometric_cagcn.recommender.tuning.presets import as_in_version_1
from torch_geometric_cagcn.recommender.tuning.settings import Settings
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis import Audit

_PUBLISHED_NOTE = (
    "Published protocol: negatives avoided the test items, and the best epoch was "
    "picked on the test data. These scores are optimistic."
)


@dataclass(frozen=True)
class Plan:
    job: Job
    catalogue: Catalogue
    tested: Catalogue  # The ids of the test fold.

    def audit(self, tested: TestedModel, history: Any) -> Callable[..., "Audit"]:
        settings = self.job.settings
        return partial(
            tested.audit,
            k=settings.k,
            user_ids=self.tested.user_ids,
            item_ids=self.tested.item_ids,
            history=history,
            note=_PUBLISHED_NOTE if settings.protocol == "published" else "",
            exclude_seen=not settings.repeats,
        )


def plan(
    sources: tuple[Any, Any, Any],
    reading: dict[str, Any],
    split: str,
    test_size: float | None,
    settings: Settings,
    options: JobOptions,
) -> Plan:
    """``sources`` are the training, validation and test data."""
    if options.checkpoint.began_in_version_1:
        settings = as_in_version_1(settings)
        if split == "auto":
            warnings.warn(
                "Release 0.1 began this run, so it ends as it would have there: split "
                "at random, and with no second stage",
                stacklevel=3,
            )
            split = "random"
    reading = reading | ({"in_order": True} if split == "order" else {})
    train, val, test = (
        each and as_interactions(each)
        for each in data.read_with_held_out(*sources, **reading)
    )
    splits, known, tested = make_splits(
        *(train, val, test, split, test_size, settings),
        keep_numbering=options.module is not None,
        as_in_version_1=options.checkpoint.began_in_version_1,
    )
    catalogues = (Catalogue(each.user_ids, each.item_ids) for each in (known, tested))
    return Plan(Job(splits, settings, options), *catalogues)


def shared_and_saved(
    options: JobOptions, distributed: bool, checkpoint: Any, resume: bool
) -> JobOptions:
    if resume and checkpoint is None:
        raise InputError("'resume' needs the path of a 'checkpoint'")
    cluster = ProcessGroup(options.device) if distributed else options.cluster
    saved = Checkpoint(None if checkpoint is None else Path(checkpoint), cluster)
    if resume:
        saved.load()
    return replace(options, cluster=cluster, checkpoint=saved)


def as_interactions(source: Any, **reading: Any) -> Interactions:
    found = data.read_interactions(source, **reading)
    if not found.num_edges:
        raise InputError("There are no interactions; at least one pair is needed")
    return found


def interactions_of(log: Log, catalogue: Catalogue) -> Interactions:
    keys = log.per_row(torch.from_numpy(log.keys)).numpy()
    time = None if log.time is None else log.time.numpy()
    found = from_rows(catalogue.user_ids, catalogue.item_ids, keys, time)
    return replace(found, is_row_order=log.is_row_order)


def fold_of(log: Log, catalogue: Catalogue, held_out: Any, **reading: Any) -> Fold:
    """The log, with the rows of a test file as its future."""
    known = Interactions(catalogue.user_ids, catalogue.item_ids, np.empty((2, 0), int))
    test = as_interactions(data.read_held_out(held_out, **reading))
    return Fold(log, Log.read(data.align(known, test)[1], False, False))

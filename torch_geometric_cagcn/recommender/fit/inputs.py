"""The steps of :meth:`Recommender.fit`, from the user's arguments to a job's result."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn import data
from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.cluster import ProcessGroup
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data import Interactions, ReadingProfile
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import from_rows, in_ids_of
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.data.learned_rows import NothingToScoreError, unlearned_test
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.split_base import edges_of, further_training_keys
from torch_geometric_cagcn.data.understanding import chosen_meaning, understood
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.file_names import MODEL
from torch_geometric_cagcn.recommender.fit.item_tables import content_of
from torch_geometric_cagcn.recommender.fit.job import Job
from torch_geometric_cagcn.recommender.fit.new_rows import check_ids
from torch_geometric_cagcn.recommender.fit.options import JobOptions
from torch_geometric_cagcn.recommender.fit.self_audit import TestedModel
from torch_geometric_cagcn.recommender.provenance import Provenance
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.relations import EdgeType, interaction_type
from torch_geometric_cagcn.training.store import RunStore

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit

_PUBLISHED_NOTE = (
    "Published protocol: negatives avoided the test items, and the best epoch was "
    "picked on the test data. These scores are optimistic."
)


@dataclass(frozen=True)
class Plan:
    job: Job
    catalogue: Catalogue
    tested: Catalogue  # The ids of the test fold.
    left_out: LeftOut | None
    reading: ReadingProfile | None

    def audit(
        self, tested: TestedModel, history: Any, metrics: dict[str, Any]
    ) -> Callable[..., "Audit"]:
        settings, note = self.job.settings, ""
        if settings.protocol == "published":
            note = _PUBLISHED_NOTE
        elif total := metrics.get("sampled_from_users"):
            note = f"These are a random sample of the {total:,} test users."
        return partial(
            tested.audit,
            k=settings.k,
            user_ids=self.tested.user_ids,
            item_ids=self.tested.item_ids,
            history=history,
            note=note,
            exclude_seen=not settings.repeats,
        )


def read_sources(
    sources: tuple[Any, Any, Any],
    reading: dict[str, Any],
    provenance: Provenance,
    target_events: Any,
) -> list[Any]:
    """The training, validation and test data, the first with its meaning."""
    reading = reading | ({"in_order": True} if provenance.split == "order" else {})
    if hasattr(sources[0], "edge_types"):
        sources = (
            _with_supervision(sources[0], reading.get("edge_type")),
            *sources[1:],
        )
    train, *held_out = (
        each and as_interactions(provenance.forgotten.without(each))
        for each in data.read_with_held_out(*sources, **reading)
    )
    meaning = chosen_meaning(train, provenance.ratings, target_events)
    return [understood(train, meaning), *held_out]


def plan(
    sources: list[Any],
    catalogue: Catalogue,
    split: str,
    test_size: float | None,
    settings: Settings,
    options: JobOptions,
) -> Plan:
    """``catalogue`` has the ids of the training data, and perhaps further items."""
    is_from_first_release = options.store.is_from_first_release
    if is_from_first_release and split == "auto":
        warnings.warn(
            "Release 0.1 began this run, so it goes on with a random split",
            stacklevel=3,
        )
        split = "random"
    train, val, test = sources
    train = replace(train, item_ids=catalogue.item_ids)
    has_content = catalogue.content is not None and settings.content_share != 0
    if options.cluster.size > 1:
        given = {"train": train, "val": val, "test": test}
        facts = {role: each and fingerprint(each) for role, each in given.items()}
        facts |= {"split": split, "test_size": test_size, **asdict(settings)}
        options.cluster.check_same("data or settings", facts)
    keep_numbering = options.module is not None or is_from_first_release or has_content
    splits, known, tested = make_splits(
        train,
        val,
        test,
        split,
        test_size,
        num_val=settings.num_val,
        seed=settings.seed,
        repeats=settings.repeats,
        protocol=settings.protocol,
        keep_numbering=keep_numbering,
    )
    if not splits.val.past.wanted.num_rows:
        raise InputError(
            f"No row to learn from is a like under {splits.final.meaning.describe()}. "
            f"To take all rows alike, pass {argument_with('ratings', 'ignore')}"
        )
    catalogue = catalogue.widened(known.user_ids, known.item_ids)
    if has_content:
        options = replace(options, content=content_of(catalogue, options.progress))
        if options.content is None or not len(options.content.alike.value):
            raise InputError(
                "No two items of the catalogue share a word, a category or a range of "
                "numbers; add columns that describe the items"
            )
    left_out = LeftOut.of(catalogue, train.left_out, val and val.left_out)
    # A slice has no such list, since the left-out pairs may come from its future.
    if test is not None and left_out is not None:
        splits = replace(splits, left_out=left_out.of_own_users)
    return Plan(
        Job(splits, settings, options),
        catalogue,
        Catalogue(tested.user_ids, tested.item_ids),
        left_out,
        profile_of(train),
    )


def ratings_for_checkpoint(ratings: str, store: RunStore) -> str:
    """A run that an earlier release began goes on as it took its rows."""
    return "ignore" if store.is_migrated else ratings


def _with_supervision(graph: Any, edge_type: EdgeType | None) -> Interactions:
    """A graph's edges, and its labelled pairs, which have no times."""
    edge_type = interaction_type(graph, edge_type)
    keys, time, num_users, num_items = edges_of(graph, edge_type)
    if len(added := further_training_keys(graph, edge_type)):
        keys = np.concatenate([keys, added])
        time = None if time is None else np.append(time, np.full(len(added), np.nan))
    return from_rows(pd.RangeIndex(num_users), pd.RangeIndex(num_items), keys, time)


def profile_of(rows: Interactions) -> ReadingProfile | None:
    """``None`` for rows that came from no file or frame."""
    return None if rows.profile == ReadingProfile() else rows.profile


def with_checkpoint_and_cluster(
    options: JobOptions, distributed: bool, checkpoint: Any, resume: bool
) -> JobOptions:
    cluster = ProcessGroup(options.device) if distributed else options.cluster
    # A private model's work stays private.
    like = None if checkpoint is None else Path(checkpoint).with_name(MODEL)
    saved = RunStore(checkpoint, resume, cluster=cluster, like=like)
    return replace(options, cluster=cluster, store=saved)


def as_interactions(source: Any) -> Interactions:
    found = data.read_interactions(source)
    if not found.num_edges:
        raise InputError("There are no interactions; at least one pair is needed")
    return found


def interactions_of(log: Log, catalogue: Catalogue) -> Interactions:
    keys = log.per_row(torch.from_numpy(log.keys)).numpy()
    time = None if log.time is None else log.time.numpy()
    found = from_rows(catalogue.user_ids, catalogue.item_ids, keys, time, log.signals)
    return replace(found, is_row_order=log.is_row_order)


def fold_of(
    log: Log, catalogue: Catalogue, test: Interactions, repeats: bool
) -> Fold | None:
    """The log, with later rows as its future; ``None`` if none of them is a target."""
    if not test.num_edges:
        return None
    known = Interactions(catalogue.user_ids, catalogue.item_ids, np.empty((2, 0), int))
    check_ids(catalogue, test, "Test on rows of the model's own users or items")
    try:
        return Fold(log, unlearned_test(log, in_ids_of(known, test), repeats))
    except NothingToScoreError:
        return None

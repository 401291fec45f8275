"""The steps of :meth:`Recommender.fit`, from the user's arguments to a job's result."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torch_geometric_cagcn import data
from torch_geometric_cagcn.apps.recommender.fit.item_tables import content_of
from torch_geometric_cagcn.apps.recommender.fit.job import Job
from torch_geometric_cagcn.apps.recommender.fit.new_rows import check_ids
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.self_audit import TestedModel
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.state import Provenance, State
from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.cluster import ProcessGroup
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.graph import labelled_pairs
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.data.learned_rows import NothingToScoreError, unlearned_test
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import ALL_EVENTS
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.file_names import MODEL
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.store import RunStore

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit

_PUBLISHED_NOTE = (
    "Published protocol: negatives avoided the test items, and the best epoch was "
    "picked on the test data. These scores are optimistic."
)


class FitResult(NamedTuple):
    state: State
    history: History
    audit: "Callable[..., Audit] | None"


@dataclass(frozen=True)
class PreparedFit:
    job: Job
    catalogue: Catalogue
    tested: Catalogue  # The ids of the test fold.
    left_out: LeftOut | None

    def run(self, provenance: Provenance) -> FitResult:
        model, metrics, history, tested = self.job.run()
        audit = self._audit(tested, history, metrics) if tested else None
        return FitResult(self.state(model, provenance, metrics), history, audit)

    def state(
        self, model: Model, provenance: Provenance, metrics: dict[str, Any]
    ) -> State:
        return State(model, self.catalogue, self.left_out, provenance, metrics)

    def _audit(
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
    forgotten: Forgotten,
    store: RunStore,
) -> list[Any]:
    """The training, validation and test data."""
    # A run that an earlier release began goes on as it took its rows.
    if store.is_migrated:
        reading = reading | {"ratings": "ignore"}
    elif store.is_before_profiles and not reading.get("target_events"):
        reading = reading | {"target_events": ALL_EVENTS}
    train, *held_out = sources
    if hasattr(train, "edge_types"):
        labelled = labelled_pairs(train, reading.get("edge_type"), warn=True)
        train = Interactions.from_data(train, reading.get("edge_type")).with_pairs(
            labelled
        )
    found = data.read_with_held_out(train, *held_out, **reading)
    found = [each and forgotten.without(each) for each in found]
    if any(each is not None and not each.num_rows for each in found):
        raise InputError("There are no interactions; at least one pair is needed")
    return found


def prepare_fit(
    sources: list[Any],
    catalogue: Catalogue,
    split: str,
    test_size: float | None,
    settings: Settings,
    options: JobOptions,
) -> PreparedFit:
    """``catalogue`` has the ids of the training data, and perhaps further items."""
    is_from_first_release = options.store.is_from_first_release
    if is_from_first_release and split == "auto":
        warnings.warn(
            "Release 0.1 began this run, so it goes on with a random split",
            stacklevel=3,
        )
        split = "random"
    train, val, test = sources
    train = train.replace(item_ids=catalogue.item_ids)
    has_content = catalogue.items.has_content and settings.content_share != 0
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
    catalogue = replace(catalogue, user_ids=known.user_ids, item_ids=known.item_ids)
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
    return PreparedFit(
        Job(splits, settings, options),
        catalogue,
        Catalogue(tested.user_ids, tested.item_ids),
        left_out,
    )


def with_checkpoint_and_cluster(
    options: JobOptions, distributed: bool, checkpoint: Any, resume: bool
) -> JobOptions:
    cluster = ProcessGroup(options.device) if distributed else options.cluster
    # A private model's work stays private.
    like = None if checkpoint is None else Path(checkpoint).with_name(MODEL)
    saved = RunStore(checkpoint, resume, cluster=cluster, like=like)
    return replace(options, cluster=cluster, store=saved)


def fold_of(
    log: Log, catalogue: Catalogue, test: Interactions, repeats: bool
) -> Fold | None:
    """The log, with later rows as its future; ``None`` if none of them is a target."""
    if not test.num_edges:
        return None
    check_ids(catalogue, test, "Test on rows of the model's own users or items")
    try:
        return Fold(
            log,
            unlearned_test(
                log, test.in_ids(catalogue.user_ids, catalogue.item_ids), repeats
            ),
        )
    except NothingToScoreError:
        return None

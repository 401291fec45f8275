"""From the user's tables to the folds and the catalogue that a fit needs."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from torch_geometric_cagcn import data
from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.guests import with_guests
from torch_geometric_cagcn.apps.recommender.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.scorers.graph import Content
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.data.graph import labelled_pairs
from torch_geometric_cagcn.data.items import CATEGORIES
from torch_geometric_cagcn.data.job_splits import Splits, make_splits
from torch_geometric_cagcn.data.profile import ALL_EVENTS, ReadingProfile
from torch_geometric_cagcn.data.read.items import read_item_sources
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.training.store import RunStore

_MAX_CORRELATION = 0.7  # Spearman's, of a catalogue's column with item popularity.


class FitData(NamedTuple):
    splits: Splits
    catalogue: Catalogue
    test_ids: Catalogue  # The test fold may number them anew.
    left_out: LeftOut | None
    content: Content | None
    guests: pd.DataFrame | None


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
        labelled = labelled_pairs(train, reading.get("edge_type"), quiet=False)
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
    store: RunStore,
    progress: bool = False,
) -> FitData:
    """``catalogue`` has the ids of the training data, and perhaps further items."""
    is_from_first_release = store.is_from_first_release
    if is_from_first_release and split == "auto":
        warn("Release 0.1 began this run, so it goes on with a random split")
        split = "random"
    train, val, test = sources
    train = train.replace(item_ids=catalogue.item_ids)
    has_content = catalogue.items.has_content and settings.content_share != 0
    if store.cluster.size > 1:
        given = {"train": train, "val": val, "test": test}
        facts = {role: each and fingerprint(each) for role, each in given.items()}
        facts |= {"split": split, "test_size": test_size, **asdict(settings)}
        store.cluster.check_same("data or settings", facts)
    keep_numbering = bool(settings.module_name) or is_from_first_release or has_content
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
            f"To take every row for a like, pass {argument_with('ratings', 'ignore')}"
        )
    catalogue = replace(catalogue, user_ids=known.user_ids, item_ids=known.item_ids)
    content = content_of(catalogue, progress) if has_content else None
    if has_content and (content is None or not len(content.similar.value)):
        raise InputError(
            "No two items of the catalogue share a word, a category or a range of "
            "numbers; add columns that describe the items"
        )
    left_out = LeftOut.of(catalogue, train.left_out, val and val.left_out)
    # A slice has no such list, since the left-out pairs may come from its future.
    if test is not None and left_out is not None:
        splits = replace(splits, left_out=left_out.of_own_users)
    guests = with_guests(None, train.guests, catalogue, splits.final.meaning)
    test_ids = Catalogue(tested.user_ids, tested.item_ids)
    return FitData(splits, catalogue, test_ids, left_out, content, guests)


def with_items(
    catalogue: Catalogue,
    sources: Mapping[str, Any],
    given: ReadingProfile,
    profile: ReadingProfile,
    forgotten: Forgotten,
) -> Catalogue:
    """``sources`` has the arguments ``items``, ``titles`` and ``categories``."""
    known = catalogue.items.frame.get(CATEGORIES, ())
    for name, table in read_item_sources(sources, given, profile, known).items():
        kept = forgotten.without_items(table)
        if table.kinds and (count := len(table.frame) - len(kept.frame)):
            warn(f"Left out {count:,} items of the catalogue that were forgotten")
        catalogue = catalogue.with_items(name, kept)
    return catalogue


def ignore_popularity_columns(catalogue: Catalogue, row_items: np.ndarray) -> Catalogue:
    """Ignores the new numeric columns that follow item popularity, unless their kind is
    stated. A column such as total sales also counts the held-out rows.
    """
    items = catalogue.items
    if not items.guessed:
        return catalogue
    names = [name for name in items.named("number", "label") if name in items.guessed]
    ranks = items.rows_for(catalogue.item_ids, names).select_dtypes(float).rank()
    counts = pd.Series(row_items).value_counts().rank()
    leaks = [
        str(name)
        for name, rank in ranks.items()
        if rank.nunique() > 1
        and abs(rank.corr(counts, min_periods=30)) > _MAX_CORRELATION
    ]
    if leaks:
        warn(
            f"Ignored the catalogue's columns {leaks}, which follow the items' "
            "popularity and would leak the test data; to use one, state its kind in "
            f"{argument('item_columns')}"
        )
    kinds = items.kinds | dict.fromkeys(leaks, "ignore")
    return replace(catalogue, items=replace(items, kinds=kinds, guessed=frozenset()))


def content_of(catalogue: Catalogue, progress: bool) -> Content | None:
    if (table := catalogue.content) is None:
        return None
    # Imported here, since scikit-learn is slow to load.
    from torch_geometric_cagcn.apps.recommender.content import describe_items

    return describe_items(table, catalogue.items.kinds, progress)

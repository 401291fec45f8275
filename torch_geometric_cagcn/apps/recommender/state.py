"""All that a fitted recommender is. Fit, update, forget and load each return one."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.profile import NEGATIVE_FIELDS, ReadingProfile
from torch_geometric_cagcn.data.times import TimeSpan

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit


@dataclass(frozen=True)
class Provenance:
    """Later files are read by ``reading``, and a refit repeats the rest."""

    reading: ReadingProfile = field(default_factory=ReadingProfile)
    split: str = "auto"
    test_size: float | None = 0.0
    audit: bool = True
    forgotten: Forgotten = field(default_factory=Forgotten)


@dataclass(frozen=True)
class RowCounts:
    """What became of an update's rows that passed the filters."""

    added: int = 0
    already_held: int = 0
    mistimed: int = 0


@dataclass(frozen=True, eq=False)
class State:
    """No request changes it, so threads can share it."""

    model: Model
    catalogue: Catalogue
    left_out: LeftOut | None
    provenance: Provenance
    metrics: dict[str, Any]
    requested: Settings  # Before the search. The model has those that it chose.
    guests: pd.DataFrame | None = None
    # These are not saved.
    history: list[dict[str, float]] = field(default_factory=list)
    audit: "Callable[..., Audit] | None" = None
    last_update: RowCounts = field(default_factory=RowCounts)

    def with_current_profile(self) -> Self:
        """Adds the log's negative events and the catalogue's columns to the profile."""
        events = self.model.log.meaning.profile
        added = {name: getattr(events, name) for name in NEGATIVE_FIELDS}
        added["item_columns"] = self.catalogue.items.kinds or None
        reading = self.provenance.reading.updated(added)
        return replace(self, provenance=replace(self.provenance, reading=reading))

    def run_audit(self, progress: bool) -> "Audit":
        assert self.audit is not None
        audit, catalogue = self.audit(progress=progress), self.catalogue
        if catalogue.titles is not None:
            audit.titles = pd.Series(catalogue.titles, catalogue.item_ids.astype(str))
        return audit

    @cached_property
    def time_span(self) -> TimeSpan | None:
        if self.model.log.time is None or self.model.log.is_row_order:
            return None
        return TimeSpan(self.model.log, self.provenance.reading)

    @cached_property
    def item_degree(self) -> Tensor:
        return self.model.log.liked.popularity()

    @cached_property
    def has_history(self) -> np.ndarray:
        return (self.model.log.pairs.degree > 0).numpy()

"""All that a fitted recommender is. Fit, update, forget and load each return one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.serve.service import Service
from torch_geometric_cagcn.data.profile import NEGATIVE_FIELDS, ReadingProfile


@dataclass(frozen=True)
class Provenance:
    """Later files are held to ``reading``, and a refit repeats the rest."""

    reading: ReadingProfile = field(default_factory=ReadingProfile)
    split: str = "auto"
    test_size: float | None = 0.0
    audit: bool = True
    forgotten: Forgotten = field(default_factory=Forgotten)


@dataclass(frozen=True, eq=False)
class State:
    model: Model
    catalogue: Catalogue
    left_out: LeftOut | None
    provenance: Provenance
    metrics: dict[str, Any]
    # The settings that make a new fit search as this one did.
    searched: dict[str, Any] = field(default_factory=dict)

    def with_current_profile(self) -> Self:
        """The profile gains the kinds of event and of column that were added."""
        events = self.model.log.meaning.profile
        added = {name: getattr(events, name) for name in NEGATIVE_FIELDS}
        added["item_columns"] = self.catalogue.items.kinds or None
        reading = self.provenance.reading.updated(added)
        return replace(self, provenance=replace(self.provenance, reading=reading))

    @cached_property
    def service(self) -> Service:
        reading, forgotten = self.provenance.reading, self.provenance.forgotten
        return Service(self.model, self.catalogue, self.left_out, reading, forgotten)

"""A model's data after an update, or after it has forgotten some users and items."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from torch_geometric_cagcn.apps.recommender.fit import item_tables, new_rows, updating
from torch_geometric_cagcn.apps.recommender.fit.new_rows import RowCounts
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.stage import Origin
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.provenance import Provenance
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.serve.service import Service
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.guess.names import says
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import (
    ITEM_FIELDS,
    MEANING_FIELDS,
    ReadingProfile,
)
from torch_geometric_cagcn.errors import InputError


@dataclass(frozen=True)
class Revision:
    """``kept`` has the old positions of the users and items, if some have left."""

    old: Service
    log: Log
    catalogue: Catalogue
    provenance: Provenance
    newly_left_out: Interactions | None = None
    counts: RowCounts = field(default_factory=RowCounts)
    kept: Origin | None = None
    has_new_content: bool = False

    @classmethod
    def of(cls, old: Service, provenance: Provenance) -> Self:
        return cls(old, old.model.log, old.catalogue, provenance)

    def with_rows(self, rows: Interactions, check: bool) -> Self:
        provenance, model = self.provenance, self.old.model
        if provenance.reading.user_column is None and provenance.reading.format is None:
            # It has yet to read a table, so this one shows how the next will look.
            own = {
                n: v
                for n, v in vars(provenance.reading).items()
                if v is not None or n in MEANING_FIELDS
            }
            provenance = replace(provenance, reading=replace(rows.profile, **own))
        # A column that was said to be harmless stays so for later updates.
        ignored = provenance.reading.ignore_columns or ()
        added = [c for c in rows.profile.ignore_columns or () if c not in ignored]
        if flags := [c for c in added if says("flag", str(c))]:
            reading = replace(provenance.reading, ignore_columns=(*ignored, *flags))
            provenance = replace(provenance, reading=reading)
        rows = provenance.forgotten.without(rows)
        revision = replace(self, provenance=provenance, newly_left_out=rows.left_out)
        if not rows.num_edges:
            return revision
        new_rows.check_columns(rows, self.provenance.reading, self.log.meaning)
        log, catalogue, counts = new_rows.with_rows(
            self.log,
            self.catalogue,
            rows,
            model.settings.repeats,
            self.old.time_span,
            check,
        )
        if not log.wanted.num_rows:
            raise InputError(
                "The new rows take back every like that the model has, so no like "
                "would be left to recommend from; check their ratings and events"
            )
        return replace(revision, log=log, catalogue=catalogue, counts=counts)

    def with_items(
        self, sources: Mapping[str, Any], given: ReadingProfile, refit: bool
    ) -> Self:
        old, provenance = self.catalogue, self.provenance
        catalogue = item_tables.with_items(
            old, sources, given, provenance.reading, provenance.forgotten
        )
        if catalogue.items.has_content and not (old.items.has_content or refit):
            raise InputError(
                f"The model was fitted without {argument('items')}; to learn what "
                f"their content is worth, pass {argument('refit')} too"
            )
        is_new = self.has_new_content
        if (
            sources.get("items") is not None
            and (content := catalogue.content) is not None
        ):
            is_new = not content.equals(old.content)
        columns = {name: getattr(given, name) for name in ITEM_FIELDS[:3]}
        provenance = replace(provenance, reading=provenance.reading.updated(columns))
        log = self.log.widened(self.log.size[0], len(catalogue.item_ids))
        return replace(
            self,
            log=log,
            catalogue=catalogue,
            provenance=provenance,
            has_new_content=is_new,
        )

    def without(self, gone: Forgotten) -> Self:
        forgotten = self.provenance.forgotten | gone
        is_kept = (
            ~gone.find("user", self.catalogue.user_ids),
            ~gone.find("item", self.catalogue.item_ids),
        )
        old = self.catalogue
        ids = old.user_ids[is_kept[0]], old.item_ids[is_kept[1]]
        revision = replace(
            self,
            catalogue=Catalogue(*ids, gone.without_items(old.items)),
            provenance=replace(self.provenance, forgotten=forgotten),
        )
        if is_kept[0].all() and is_kept[1].all():
            return revision
        has_user, has_item = map(torch.from_numpy, is_kept)
        user, item = self.log.row_index
        log = self.log.where(has_user[user] & has_item[item])
        if not log.wanted.num_rows:
            raise InputError("No interaction would be left; delete the model instead")
        kept = has_user.nonzero()[:, 0], has_item.nonzero()[:, 0]
        positions = has_user.cumsum(0) - 1, has_item.cumsum(0) - 1
        log = log.renumbered(*positions, (len(kept[0]), len(kept[1])))
        log = replace(log, is_row_order=self.log.is_row_order)
        return replace(revision, log=log, kept=kept, has_new_content=not has_item.all())

    @property
    def left_out(self) -> LeftOut | None:
        earlier = None
        if self.old.left_out is not None:
            in_ids = self.old.left_out.in_ids(self.old.catalogue)
            earlier = self.provenance.forgotten.without(in_ids, warn=False)
        return LeftOut.of(self.catalogue, earlier, self.newly_left_out)

    def model(self, options: JobOptions) -> Model:
        """The old one, if nothing that it is fitted on has changed."""
        old = self.old.model
        if self.has_new_content and old.content is not None:
            content = item_tables.content_of(self.catalogue, options.progress)
        elif self.counts.added or self.log.size != old.log.size:
            content = old.content and old.content.widened(self.log.size[1])
        else:
            return old
        return updating.updated(
            old, self.log, replace(options, content=content), self.kept
        )

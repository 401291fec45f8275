"""A model's data after an update, or after it has forgotten some users and items."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import pandas as pd
import torch

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.understanding import warn_of_other_signals
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.fit import (
    inputs,
    item_tables,
    new_rows,
    updating,
)
from torch_geometric_cagcn.recommender.fit.new_rows import RowCounts
from torch_geometric_cagcn.recommender.fit.options import JobOptions
from torch_geometric_cagcn.recommender.fit.stage import Origin
from torch_geometric_cagcn.recommender.forgotten import Forgotten
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.provenance import Provenance
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.recommender.serve.service import Service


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
        if provenance.reading is None:
            provenance = replace(provenance, reading=inputs.profile_of(rows))
        rows = provenance.forgotten.without(rows)
        revision = replace(self, provenance=provenance, newly_left_out=rows.left_out)
        if not rows.num_edges:
            return revision
        warn_of_other_signals(rows, self.log.meaning, provenance.ratings == "ignore")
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

    def with_items(self, items: pd.DataFrame | None, refit: bool) -> Self:
        if items is None:
            return self
        if self.catalogue.content is None and not refit:
            raise InputError(
                f"The model was fitted without {argument('items')}; to learn what "
                f"their content is worth, pass {argument('refit')} too"
            )
        earlier, forgotten = self.catalogue.content, self.provenance.forgotten
        catalogue = item_tables.with_items(self.catalogue, items, forgotten)
        is_same = earlier is not None and earlier.equals(catalogue.content)
        log = self.log.widened(self.log.size[0], len(catalogue.item_ids))
        return replace(self, log=log, catalogue=catalogue, has_new_content=not is_same)

    def labelled(self, titles: Any, categories: Any, encoding: str | None) -> Self:
        catalogue = self.catalogue.labelled(titles, categories, encoding)
        return replace(self, catalogue=self.provenance.forgotten.unnamed(catalogue))

    def without(self, gone: Forgotten) -> Self:
        forgotten = self.provenance.forgotten | gone
        is_kept = (
            ~gone.find("user", self.catalogue.user_ids),
            ~gone.find("item", self.catalogue.item_ids),
        )
        revision = replace(
            self,
            catalogue=forgotten.unnamed(self.catalogue.only(*is_kept)),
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

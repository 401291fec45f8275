"""A model after an update or an erasure: its new data, and its scorers refitted."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch

from torch_geometric_cagcn.apps.recommender.features.extractor import Extractor
from torch_geometric_cagcn.apps.recommender.fit import costs, item_tables, new_rows
from torch_geometric_cagcn.apps.recommender.fit.inputs import FitResult, prepare_fit
from torch_geometric_cagcn.apps.recommender.fit.new_rows import RowCounts
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.stage import (
    Origin,
    Stage,
    WarmStart,
    without_cold_rows,
)
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.migrate import solve_for_table
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.module import ModuleScorer
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.state import Provenance, State
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.scorers import SHARE_SETTINGS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.guess.names import says
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import (
    ITEM_FIELDS,
    MEANING_FIELDS,
    ReadingProfile,
)
from torch_geometric_cagcn.errors import InputError

# Training goes on for this share of the first run's epochs, at this share of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.05, 0.3


def _refit_scorers(
    model: Model, log: Log, options: JobOptions, kept: Origin | None = None
) -> Model:
    """Fits every scorer again, the embeddings from their table. The ranker and any
    gates stay. ``log`` begins with the model's users and items, or with the ``kept``.
    """
    settings, scorers = model.settings, list(model.blend.scorers)
    first_stage = replace(settings, rerank=False)
    costs.check_memory(costs.Degrees(log.pairs), first_stage, options.device, scorers)
    gates = {
        name: gate
        for name, scorer in model.blend.scorers.items()
        if (gate := getattr(scorer, "gate", None))
    }
    stage = Stage("update", log, options, gates=gates)
    embeddings = model.blend.embeddings
    if not isinstance(embeddings, ModuleScorer):
        new = stage.fit(settings, scorers, _start(model, options, kept))
    elif kept is not None:
        users, items = embeddings.user_table[kept[0]], embeddings.item_table[kept[1]]
        weights = {"module": {"users": users, "items": items}}
        new = Model.fit(stage.graph, settings, weights, scorers)
    else:
        raise InputError(
            "Only the embeddings of your own 'module' are kept, so its training cannot "
            f"go on; pass {argument('refit')}"
        )
    if model.second_stage is None:
        return new
    names = model.second_stage.extractor.names
    extractor = Extractor(stage.graph, new.blend, names, settings.num_neighbors)
    return new.ranked_by(model.second_stage.ranker, extractor)


def _start(model: Model, options: JobOptions, kept: Origin | None) -> WarmStart | None:
    if not isinstance(embeddings := model.blend.embeddings, EmbeddingScorer):
        return None
    num_users, num_items = model.log.size
    table = embeddings.table
    if table is None:
        table = solve_for_table(embeddings, options.graph(model.log))
    if model.content is not None:
        table = without_cold_rows(table, model)
    users, items = kept or (torch.arange(num_users), torch.arange(num_items))
    if kept is not None:
        table = table[torch.cat([users, num_users + items]).to(table.device)]
    origin = torch.arange(len(users)), torch.arange(len(items))
    return WarmStart(table, origin, _EPOCH_SHARE, _RATE_SHARE)


def _settings_for_refit(chosen: Settings, asked: Settings) -> Settings:
    """The chosen values, with every scorer and stage that was asked for."""
    open_shares = tuple(name for name in asked.tune if name in SHARE_SETTINGS.values())
    rerank = asked.rerank or chosen.rerank
    return replace(
        chosen,
        protocol="clean",
        rerank=rerank,
        tune=open_shares,
        cold_weight=asked.cold_weight,
    )


def _split_for_refit(log: Log, asked: str, used: str | None) -> str:
    if log.time is None:
        return "random"
    if used == "last":  # A file of held-out rows may have led "auto" to it.
        return "last"
    return "order" if log.is_row_order else asked


def _warn_of_missing_parts(
    model: Model, before: Model, metrics: dict[str, Any]
) -> None:
    """Says what a refit left out."""
    check = metrics.get("second_stage")
    if check and not check["kept"]:
        cause = "it did not beat the first on validation data"
        if "first_stage" not in check:
            cause = "too few users can train it"
        warnings.warn(
            f"The refit left out the second stage, since {cause}; the next refit tries "
            "it again",
            stacklevel=5,
        )
    lost = [name for name in before.blend.scorers if name not in model.blend.scorers]
    if lost:
        warnings.warn(
            f"The refit left out the scorers {lost}, which either served only the "
            "second stage, or cost too much at this size",
            stacklevel=5,
        )


@dataclass(frozen=True)
class ModelUpdate:
    """``kept`` has the old positions of the users and items, if some have left."""

    old: State
    log: Log
    catalogue: Catalogue
    provenance: Provenance
    newly_left_out: Interactions | None = None
    counts: RowCounts = field(default_factory=RowCounts)
    kept: Origin | None = None
    has_new_content: bool = False

    @classmethod
    def of(cls, old: State) -> Self:
        return cls(old, old.model.log, old.catalogue, old.provenance)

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
        update = replace(self, provenance=provenance, newly_left_out=rows.left_out)
        if not rows.num_edges:
            return update
        new_rows.check_columns(rows, self.provenance.reading, self.log.meaning)
        log, catalogue, counts = new_rows.with_rows(
            self.log,
            self.catalogue,
            rows,
            model.settings.repeats,
            self.old.service.time_span,
            check,
        )
        if not log.wanted.num_rows:
            raise InputError(
                "The new rows take back every like that the model has, so no like "
                "would be left to recommend from; check their ratings and events"
            )
        return replace(update, log=log, catalogue=catalogue, counts=counts)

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
        update = replace(
            self,
            catalogue=Catalogue(*ids, gone.without_items(old.items)),
            provenance=replace(self.provenance, forgotten=forgotten),
        )
        if is_kept[0].all() and is_kept[1].all():
            return update
        has_user, has_item = map(torch.from_numpy, is_kept)
        user, item = self.log.row_index
        log = self.log.where(has_user[user] & has_item[item])
        if not log.wanted.num_rows:
            raise InputError("No interaction would be left; delete the model instead")
        kept = has_user.nonzero()[:, 0], has_item.nonzero()[:, 0]
        positions = has_user.cumsum(0) - 1, has_item.cumsum(0) - 1
        log = log.renumbered(*positions, (len(kept[0]), len(kept[1])))
        log = replace(log, is_row_order=self.log.is_row_order)
        return replace(update, log=log, kept=kept, has_new_content=not has_item.all())

    @property
    def left_out(self) -> LeftOut | None:
        earlier = None
        if self.old.left_out is not None:
            in_ids = self.old.left_out.in_ids(self.old.catalogue)
            earlier = self.provenance.forgotten.without(in_ids, warn=False)
        return LeftOut.of(self.catalogue, earlier, self.newly_left_out)

    def updated(self, options: JobOptions) -> State:
        model, metrics = self._model(options), self.old.metrics
        if model is not self.old.model:
            total = metrics.get("rows_since_fit", 0) + self.counts.added
            metrics = metrics | {"rows_since_fit": total}
        return State(model, self.catalogue, self.left_out, self.provenance, metrics)

    def refitted(self, asked: Settings, options: JobOptions) -> FitResult:
        """The whole fit again, with the settings that the first one chose."""
        old, catalogue, provenance = self.old, self.catalogue, self.provenance
        prepared = prepare_fit(
            [self.log.to_rows(catalogue.user_ids, catalogue.item_ids), None, None],
            catalogue,
            _split_for_refit(self.log, provenance.split, old.metrics.get("split")),
            provenance.test_size,
            _settings_for_refit(old.model.settings, asked),
            replace(options, audit=provenance.audit, search=False),
        )
        prepared = replace(prepared, catalogue=catalogue, left_out=self.left_out)
        result = prepared.run(provenance)
        result.state.metrics["tuned"] = old.metrics.get("tuned", [])
        _warn_of_missing_parts(result.state.model, old.model, result.state.metrics)
        return result

    def _model(self, options: JobOptions) -> Model:
        """The old one, if nothing that it is fitted on has changed."""
        old = self.old.model
        if self.has_new_content and old.content is not None:
            content = item_tables.content_of(self.catalogue, options.progress)
        elif self.counts.added or self.log.size != old.log.size:
            content = old.content and old.content.widened(self.log.size[1])
        else:
            return old
        return _refit_scorers(
            old, self.log, replace(options, content=content), self.kept
        )

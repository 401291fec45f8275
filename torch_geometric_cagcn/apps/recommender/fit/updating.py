"""From one state to the next, with rows or items added, or with ids forgotten."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.features.extractor import Extractor
from torch_geometric_cagcn.apps.recommender.fit import inputs
from torch_geometric_cagcn.apps.recommender.fit.costs import check_memory
from torch_geometric_cagcn.apps.recommender.fit.new_rows import add_rows
from torch_geometric_cagcn.apps.recommender.fit.pipeline import fit
from torch_geometric_cagcn.apps.recommender.fit.stage import (
    Origin,
    Stage,
    WarmStart,
    without_cold_rows,
)
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.guests import of_items, with_guests
from torch_geometric_cagcn.apps.recommender.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.migrate import solve_for_table
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.scorers.base import Degrees
from torch_geometric_cagcn.apps.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.module import (
    ModuleScorer,
    UserModule,
)
from torch_geometric_cagcn.apps.recommender.state import RowCounts, State
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.cluster import ONE_PROCESS
from torch_geometric_cagcn.config.scorers import SHARE_SETTINGS
from torch_geometric_cagcn.data.guess.names import mentions
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import (
    ITEM_FIELDS,
    MEANING_FIELDS,
    ReadingProfile,
)
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.training.store import RunStore

# Training goes on for this share of the first run's epochs, at this share of its rate.
_EPOCH_SHARE, _RATE_SHARE = 0.05, 0.3


def update(
    old: State,
    rows: Interactions,
    tables: Mapping[str, Any],
    given: ReadingProfile,
    check: bool,
    refit: bool,
    progress: bool,
    module: UserModule | None,
) -> State:
    """``tables`` has the arguments ``items``, ``titles`` and ``categories``."""
    log, catalogue, counts = old.model.log, old.catalogue, RowCounts()
    profile, forgotten = _profile_after(old, rows, given), old.provenance.forgotten
    rows = forgotten.without(rows)
    # New rows may use the catalogue's new items, and titles may name the rows' items.
    if tables["items"] is not None:
        catalogue = inputs.with_items(
            catalogue, tables, given, old.provenance.reading, forgotten
        )
        row_items = log.row_index[1].numpy()
        catalogue = inputs.ignore_popularity_columns(catalogue, row_items)
        if catalogue.items.has_content and not (
            old.catalogue.items.has_content or refit
        ):
            raise InputError(
                f"The model was fitted without {argument('items')}; to learn what "
                f"their content is worth, pass {argument('refit')} too"
            )
        log = log.widened(log.size[0], len(catalogue.item_ids))
    has_new_content = tables["items"] is not None and _is_other_content(old, catalogue)
    if rows.num_edges:
        log, catalogue, counts = add_rows(old, log, catalogue, rows, check)
    if tables["items"] is None:
        catalogue = inputs.with_items(
            catalogue, tables, given, old.provenance.reading, forgotten
        )
    new = replace(
        old,
        catalogue=catalogue,
        left_out=LeftOut.of(catalogue, _left_out_rows(old, forgotten), rows.left_out),
        provenance=replace(old.provenance, reading=profile),
        guests=with_guests(old.guests, rows.guests, catalogue, log.meaning),
        last_update=counts,
    )
    if refit:
        return replace(_refit(new, log, progress, module), last_update=counts)
    has_new_guests = new.guests is not None and not new.guests.equals(old.guests)
    return _continue_training(new, log, None, has_new_content, progress, has_new_guests)


def forget(
    old: State, gone: Forgotten, refit: bool, progress: bool, module: UserModule | None
) -> State:
    log, ids, kept = old.model.log, old.catalogue, None
    is_user, is_item = (
        ~gone.find("user", ids.user_ids),
        ~gone.find("item", ids.item_ids),
    )
    if not (is_user.all() and is_item.all()):
        log, kept = _subgraph(log, torch.from_numpy(is_user), torch.from_numpy(is_item))
    items, forgotten = gone.without_items(ids.items), old.provenance.forgotten | gone
    catalogue = Catalogue(ids.user_ids[is_user], ids.item_ids[is_item], items)
    new = replace(
        old,
        catalogue=catalogue,
        left_out=LeftOut.of(catalogue, _left_out_rows(old, forgotten)),
        provenance=replace(old.provenance, forgotten=forgotten),
        guests=of_items(old.guests, torch.from_numpy(is_item).nonzero()[:, 0]),
        last_update=RowCounts(),
    )
    if refit:
        return _refit(new, log, progress, module)
    return _continue_training(new, log, kept, not is_item.all(), progress)


def _profile_after(
    old: State, rows: Interactions, given: ReadingProfile
) -> ReadingProfile:
    """The model's profile, with what an update adds to it."""
    profile = old.provenance.reading
    if profile.user_column is None and profile.format is None:
        # It has yet to read a table, so this one shows how the next will look.
        own = {
            name: value
            for name, value in vars(profile).items()
            if value is not None or name in MEANING_FIELDS
        }
        profile = replace(rows.profile, **own)
    # A column that was said to be harmless stays so for later updates.
    ignored = profile.ignore_columns or ()
    added = [c for c in rows.profile.ignore_columns or () if c not in ignored]
    if flags := [c for c in added if mentions("flag", str(c))]:
        profile = replace(profile, ignore_columns=(*ignored, *flags))
    return profile.updated({name: getattr(given, name) for name in ITEM_FIELDS[:3]})


def _is_other_content(old: State, catalogue: Catalogue) -> bool:
    content = catalogue.content
    return content is not None and not content.equals(old.catalogue.content)


def _left_out_rows(old: State, forgotten: Forgotten) -> Interactions | None:
    if old.left_out is None:
        return None
    return forgotten.without(old.left_out.in_ids(old.catalogue), quiet=True)


def _subgraph(log: Log, is_user: Tensor, is_item: Tensor) -> tuple[Log, Origin]:
    """The rows of the marked users and items, renumbered; and their old positions."""
    user, item = log.row_index
    rest = log.where(is_user[user] & is_item[item])
    if not rest.wanted.num_rows:
        raise InputError("No interaction would be left; delete the model instead")
    users, items = is_user.nonzero()[:, 0], is_item.nonzero()[:, 0]
    positions = is_user.cumsum(0) - 1, is_item.cumsum(0) - 1
    rest = rest.renumbered(*positions, (len(users), len(items)))
    return replace(rest, is_row_order=log.is_row_order), (users, items)


def _continue_training(
    state: State,
    log: Log,
    kept: Origin | None,
    has_new_content: bool,
    progress: bool,
    has_new_guests: bool = False,
) -> State:
    """Fits the scorers of ``state`` to ``log``, if anything has changed for them."""
    old, added = state.model, state.last_update.added
    state = replace(state, history=[], audit=None)
    if has_new_content and old.content is not None:
        content = inputs.content_of(state.catalogue, progress)
    elif added or has_new_guests or log.size != old.log.size:
        content = old.content and old.content.widened(log.size[1])
    else:
        return state.with_current_profile()
    graph = Graph(log, old.device, ONE_PROCESS, progress, content, state.guests)
    total = state.metrics.get("rows_since_fit", 0) + added
    metrics = state.metrics | {"rows_since_fit": total}
    model = _refit_scorers(old, graph, kept)
    return replace(state, model=model, metrics=metrics).with_current_profile()


def _refit_scorers(model: Model, graph: Graph, kept: Origin | None) -> Model:
    """Fits every scorer again, the embeddings from their table. The ranker and any
    gates stay. ``graph`` begins with the model's users and items, or with the ``kept``.
    """
    settings, scorers = model.settings, list(model.blend.scorers)
    degrees, first_stage = Degrees(graph.whole.pairs), replace(settings, rerank=False)
    check_memory(degrees, first_stage, graph.device, scorers)
    embeddings = model.blend.embeddings
    if not isinstance(embeddings, ModuleScorer):
        gates = {
            name: gate
            for name, scorer in model.blend.scorers.items()
            if (gate := getattr(scorer, "gate", None))
        }
        stage = Stage("update", graph, gates=gates)
        new = stage.fit(settings, scorers, _warm_start(model, kept))
    elif kept is not None:
        users, items = embeddings.user_table[kept[0]], embeddings.item_table[kept[1]]
        weights = {"module": {"users": users, "items": items}}
        new = Model.fit(graph, settings, weights, scorers)
    else:
        raise InputError(
            "Only the embeddings of your own 'module' are kept, so its training cannot "
            f"go on; pass {argument('refit')}"
        )
    if model.second_stage is None:
        return new
    second = model.second_stage
    names = second.extractor.names
    extractor = Extractor(graph, new.blend, names, settings.num_neighbors)
    return new.ranked_by(second.ranker, extractor, second.session_ranker)


def _warm_start(model: Model, kept: Origin | None) -> WarmStart | None:
    if not isinstance(embeddings := model.blend.embeddings, EmbeddingScorer):
        return None
    num_users, num_items = model.log.size
    table = embeddings.table
    if table is None:
        table = solve_for_table(embeddings, Graph(model.log, model.device))
    if model.content is not None:
        table = without_cold_rows(table, model)
    users, items = kept or (torch.arange(num_users), torch.arange(num_items))
    if kept is not None:
        table = table[torch.cat([users, num_users + items]).to(table.device)]
    origin = torch.arange(len(users)), torch.arange(len(items))
    return WarmStart(table, origin, _EPOCH_SHARE, _RATE_SHARE)


def _refit(state: State, log: Log, progress: bool, module: UserModule | None) -> State:
    """The whole fit on ``log``: with the values that the first one chose, and with
    every scorer and stage that was requested.
    """
    chosen, requested, provenance = (
        state.model.settings,
        state.requested,
        state.provenance,
    )
    settings = replace(
        chosen,
        protocol="clean",
        rerank=requested.rerank or chosen.rerank,
        tune=tuple(name for name in requested.tune if name in SHARE_SETTINGS.values()),
        cold_weight=requested.cold_weight,
    )
    catalogue, store = state.catalogue, RunStore()
    data = inputs.prepare_fit(
        [log.to_rows(catalogue.user_ids, catalogue.item_ids), None, None],
        catalogue,
        _split_for_refit(log, provenance.split, state.metrics.get("split")),
        provenance.test_size,
        settings,
        store,
        progress,
    )
    data = data._replace(
        catalogue=catalogue, left_out=state.left_out, guests=state.guests
    )
    device = state.model.device
    new = fit(data, provenance, settings, store, device, progress, module, search=False)
    new.metrics["tuned"] = state.metrics.get("tuned", [])
    _warn_of_missing_parts(new.model, state.model, new.metrics)
    return replace(new, requested=requested)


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
        warn(
            f"The refit left out the second stage, since {cause}; the next refit tries "
            "it again"
        )
    lost = [name for name in before.blend.scorers if name not in model.blend.scorers]
    if lost:
        warn(
            f"The refit left out the scorers {lost}, which either served only the "
            "second stage, or cost too much at this size"
        )

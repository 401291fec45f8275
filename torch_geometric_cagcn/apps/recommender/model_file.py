"""The model file. ``docs/reference/model-file.md`` describes its format."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn import __version__
from torch_geometric_cagcn.apps.ranker.network import saved_ranker
from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.features.extractor import (
    Extractor,
    FeatureNames,
)
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.migrate import migrate
from torch_geometric_cagcn.apps.recommender.model import Model
from torch_geometric_cagcn.apps.recommender.saved_tables import (
    decode_ids,
    decode_item_frame,
    encode,
    encode_items,
)
from torch_geometric_cagcn.apps.recommender.scorers.graph import Graph
from torch_geometric_cagcn.apps.recommender.scorers.registry import scorer_type
from torch_geometric_cagcn.apps.recommender.state import Provenance, State
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.feedback import Feedback, Meaning
from torch_geometric_cagcn.data.items import Items
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.saved_state import SavedState, is_in_range
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.storage.file_names import MODEL

FORMAT_VERSION = 4

_CURE = "use a whole file that 'cagcn train' or 'Recommender.save' wrote"
# A fit replaces these settings by its outcome, so their requested values are saved too.
_SEARCHED = (
    "tune",
    "rerank",
    "half_life",
    "num_neighbors",
    "content_share",
    "basket_share",
    "cold_weight",
)
_ROW_TYPES = {
    "event": torch.int16,
    "order": torch.int64,
    "quantity": torch.float32,
    "rating": torch.float32,
    "verdict": torch.float32,
}


def locate(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path / MODEL if path.is_dir() else path


def save(path: Path, state: State) -> None:
    model, log = state.model, state.model.log
    header = {
        "written_by": __version__,
        "settings": asdict(model.settings),
        "searched": {name: getattr(state.requested, name) for name in _SEARCHED},
        "scorers": list(model.blend.scorers),
        "is_row_order": log.is_row_order,
        "events": log.meaning.events,
        "ranker": None,
        "metrics": state.metrics,
        "provenance": asdict(state.provenance),
    }
    parts = {name: each.state_dict() for name, each in model.blend.scorers.items()}
    if (stage := model.second_stage) is not None:
        names = asdict(stage.extractor.names)
        header["ranker"] = {"features": names, "hidden": stage.ranker.hidden}
        parts["ranker"] = stage.ranker.state_dict()
        parts["ranker"]["item_features"] = stage.extractor.item_table
        if stage.session_ranker is not None:
            parts["session_ranker"] = stage.session_ranker.state_dict()
    tensors = _log_tensors(log) | _catalogue_tensors(state.catalogue)
    tensors |= _left_out_tensors(state.left_out)
    for name, column in () if state.guests is None else state.guests.items():
        tensors[f"guest_{name}"] = torch.tensor(column.to_numpy())
    for part, weights in parts.items():
        for name, tensor in weights.items():
            tensor = tensor.float() if tensor.is_floating_point() else tensor
            if not is_in_range(tensor):
                raise InputError(
                    f"The model is not saved, since its {part} are not finite; train "
                    f"again with a lower {argument('lr')}, or with smaller powers of "
                    "the degrees"
                )
            tensors[f"{part}/{name}"] = tensor
    container.write(path, "model", FORMAT_VERSION, header, tensors)


def load(path: Path, device: torch.device) -> State:
    header, tensors = container.read(path, "model", FORMAT_VERSION, _CURE)
    try:
        header, tensors = migrate(header, tensors)
        provenance = _provenance(header["provenance"])
        catalogue = _catalogue(tensors, provenance.reading)
        state = SavedState(tensors, device)
        size = len(catalogue.user_ids), len(catalogue.item_ids)
        log = replace(_log(state, *size), is_row_order=bool(header["is_row_order"]))
        feedback = _feedback(state, provenance.reading, header["events"], log.num_rows)
        log = replace(log, feedback=feedback)
        model = _model(header, state, Graph(log, device))
        requested = replace(model.settings, **header["searched"], stop_epoch=None)
        left_out, metrics = _left_out(state, tensors, *size), dict(header["metrics"])
        guests = _guests(state, size[1])
        return State(model, catalogue, left_out, provenance, metrics, requested, guests)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{path}' is damaged: {cause}; {_CURE}") from error


def checksum_of(path: Path) -> str | None:
    return container.peek(path).get("crc32")


def forgotten_in(path: Path) -> Forgotten:
    """The ids that the model in this file has forgotten, if the file exists."""
    return Forgotten(**container.peek(path).get("provenance", {}).get("forgotten", {}))


def _model(header: dict[str, Any], state: SavedState, graph: Graph) -> Model:
    settings, scorers = Settings(**header["settings"]), {}
    for name in header["scorers"]:
        config = settings.config_of(name)
        kind = scorer_type(name, config)
        scorers[name] = kind.from_state(graph, config, state.part(name))
    if missing := settings.shares().keys() - scorers.keys():
        raise ValueError(f"it has no scorer {min(missing)!r}, which has a share")
    model = Model.of(graph, settings, scorers)
    if header["ranker"] is None:
        return model

    names = FeatureNames(**header["ranker"]["features"])
    shape = names.candidates, names.context, header["ranker"]["hidden"]
    ranker = saved_ranker(state.part("ranker"), *shape).to(graph.device)
    for_sessions = None
    if "session_ranker/skip_weight" in state:
        for_sessions = saved_ranker(state.part("session_ranker"), *shape)
        for_sessions.to(graph.device)
    table = state.part("ranker").floats(
        "item_features", graph.log.size[1], len(names.items)
    )
    extractor = Extractor(graph, model.blend, names, settings.num_neighbors, table)
    return model.ranked_by(ranker, extractor, for_sessions)


def _log_tensors(log: Log) -> container.Tensors:
    tensors = {"seen_ptr": log.pairs.ptr, "seen_items": log.pairs.col}
    if log.row_ptr is not None:
        tensors["row_ptr"] = log.row_ptr
    if log.time is not None:
        tensors["row_time"] = log.time
    for name, column in log.feedback.columns.items() if log.feedback else ():
        tensors[f"row_{name}"] = torch.from_numpy(column)
    return tensors


def _log(state: SavedState, num_users: int, num_items: int) -> Log:
    log = Log(state.pairs("seen", num_users, num_items))
    if "row_ptr" in state:
        row_ptr = state.pointers("row_ptr", len(log.pairs.col), least=1)
        log = replace(log, row_ptr=row_ptr)
    if "row_time" in state:
        log = replace(log, time=state.take("row_time", torch.float64, log.num_rows))
        if not np.isfinite([log.start, log.now]).all():
            raise ValueError("'row_time' is not finite")
    return log


def _feedback(
    state: SavedState, profile: ReadingProfile, events: list[str], count: int
) -> Feedback | None:
    columns = {
        name: state.take(f"row_{name}", dtype, count)
        for name, dtype in _ROW_TYPES.items()
        if f"row_{name}" in state
    }
    if any(column.isinf().any() for column in columns.values()):
        raise ValueError("a rating or a quantity is not finite")
    if events or "event" in columns:
        check_index("row_event", columns["event"].int(), len(events))
    if "rating" in columns and None in (profile.rating_range, profile.like_above):
        raise ValueError("its ratings have no scale")
    names = tuple(name for name in columns if name != "verdict")
    meaning = Meaning(names, profile, tuple(map(str, events)))
    return (
        Feedback(meaning, {n: c.numpy() for n, c in columns.items()}) if names else None
    )


def _provenance(saved: dict[str, Any]) -> Provenance:
    reading, forgotten = (
        ReadingProfile(**saved["reading"]),
        Forgotten(**saved["forgotten"]),
    )
    return replace(Provenance(**saved), reading=reading, forgotten=forgotten)


def _left_out_tensors(left_out: LeftOut | None) -> container.Tensors:
    if left_out is None:
        return {}
    return {
        "left_out_ptr": left_out.pairs.ptr,
        "left_out_items": left_out.pairs.col,
        "left_out_user_ids": encode(left_out.other_users.tolist()),
        "left_out_item_ids": encode(left_out.other_items.tolist()),
    }


def _left_out(
    state: SavedState, tensors: container.Tensors, num_users: int, num_items: int
) -> LeftOut | None:
    if "left_out_ptr" not in state:
        return None
    users, items = (decode_ids(tensors[f"left_out_{n}_ids"]) for n in ("user", "item"))
    pairs = state.pairs("left_out", num_users + len(users), num_items + len(items))
    return LeftOut(pairs, users, items)


def _guests(state: SavedState, num_items: int) -> pd.DataFrame | None:
    if "guest_item" not in state:
        return None
    item = state.take("guest_item", torch.int64, None)
    check_index("guest_item", item, num_items)
    order = state.take("guest_order", torch.int64, len(item))
    time = state.take("guest_time", torch.float64, len(item))
    return pd.DataFrame({"item": item, "order": order, "time": time})


def _catalogue_tensors(catalogue: Catalogue) -> container.Tensors:
    return encode_items(catalogue.items) | {
        "user_ids": encode(catalogue.user_ids.tolist()),
        "item_ids": encode(catalogue.item_ids.tolist()),
    }


def _catalogue(tensors: container.Tensors, profile: ReadingProfile) -> Catalogue:
    users, items = decode_ids(tensors["user_ids"]), decode_ids(tensors["item_ids"])
    if not (len(users) and len(items)):
        raise ValueError("its ids are missing")
    return Catalogue(
        users,
        items,
        Items(decode_item_frame(tensors), dict(profile.item_columns or {})),
    )

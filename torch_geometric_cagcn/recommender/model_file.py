"""The model file. ``docs/reference/model-file.md`` describes its format."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn import __version__, storage
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.item_columns import as_text, is_number_column
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.meaning import Meaning
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.data.saved_state import SavedState, is_in_range
from torch_geometric_cagcn.data.signals import Signals
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.file_names import MODEL
from torch_geometric_cagcn.ops.csr import check_index
from torch_geometric_cagcn.ranker.saving import saved_ranker
from torch_geometric_cagcn.recommender.features.extractor import Extractor, FeatureNames
from torch_geometric_cagcn.recommender.forgotten import Forgotten
from torch_geometric_cagcn.recommender.migrate import migrate
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.provenance import Provenance
from torch_geometric_cagcn.recommender.scorers.graph import Graph
from torch_geometric_cagcn.recommender.scorers.registry import scorer_type
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.recommender.serve.labels import Labels
from torch_geometric_cagcn.recommender.serve.left_out import LeftOut

FORMAT_VERSION = 3

_CURE = "use a whole file that 'cagcn train' or 'Recommender.save' wrote"
_LABELS = "titles", "categories"


@dataclass(frozen=True)
class Contents:
    model: Model
    catalogue: Catalogue
    metrics: dict[str, Any]
    searched: dict[str, Any]  # The settings that make a new fit search as this one did.
    provenance: Provenance
    left_out: LeftOut | None


def locate(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path / MODEL if path.is_dir() else path


def save(path: Path, contents: Contents) -> None:
    model, log = contents.model, contents.model.log
    header = {
        "written_by": __version__,
        "settings": asdict(model.settings),
        "searched": contents.searched,
        "scorers": list(model.blend.scorers),
        "is_row_order": log.is_row_order,
        "meaning": asdict(log.meaning),
        "ranker": None,
        "metrics": contents.metrics,
        "provenance": asdict(contents.provenance),
    }
    parts = {name: each.state_dict() for name, each in model.blend.scorers.items()}
    if (stage := model.second_stage) is not None:
        names = asdict(stage.extractor.names)
        header["ranker"] = {"features": names, "hidden": stage.ranker.hidden}
        parts["ranker"] = stage.ranker.state_dict()
        parts["ranker"]["item_features"] = stage.extractor.item_table
    tensors = _log_tensors(log) | _catalogue_tensors(contents.catalogue)
    tensors |= _left_out_tensors(contents.left_out)
    for part, state in parts.items():
        for name, tensor in state.items():
            tensor = tensor.float() if tensor.is_floating_point() else tensor
            if not is_in_range(tensor):
                raise InputError(
                    f"The model is not saved, since its {part} are not finite; train "
                    f"again with a lower {argument('lr')}, or with smaller powers of "
                    "the degrees"
                )
            tensors[f"{part}/{name}"] = tensor
    storage.write(path, "model", FORMAT_VERSION, header, tensors)


def load(path: Path, device: torch.device) -> Contents:
    header, tensors = storage.read(path, "model", FORMAT_VERSION, _CURE)
    try:
        header, tensors = migrate(header, tensors)
        catalogue, state = _catalogue(tensors), SavedState(tensors, device)
        size = len(catalogue.user_ids), len(catalogue.item_ids)
        log = replace(_log(state, *size), is_row_order=bool(header["is_row_order"]))
        meaning = Meaning(**header.get("meaning", {}))
        log = replace(log, signals=_signals(state, meaning, log.num_rows))
        model = _model(header, state, Graph(log, device))
        metrics, searched = dict(header["metrics"]), dict(header["searched"])
        replace(model.settings, **searched)  # Checks them.
        left_out = _left_out(state, tensors, *size)
        provenance = _provenance(header["provenance"])
        return Contents(model, catalogue, metrics, searched, provenance, left_out)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{path}' is damaged: {cause}; {_CURE}") from error


def checksum_of(path: Path) -> str | None:
    return storage.peek(path).get("crc32")


def forgotten_in(path: Path) -> Forgotten:
    """Of the model that a new one is to replace, if there is one."""
    return Forgotten(**storage.peek(path).get("provenance", {}).get("forgotten", {}))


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
    state = state.part("ranker")
    ranker = saved_ranker(
        state, names.candidates, names.context, header["ranker"]["hidden"]
    )
    table = state.floats("item_features", graph.log.size[1], len(names.items))
    extractor = Extractor(graph, model.blend, names, settings.num_neighbors, table)
    return model.ranked_by(ranker.to(graph.device), extractor)


def _log_tensors(log: Log) -> storage.Tensors:
    tensors = {"seen_ptr": log.pairs.ptr, "seen_items": log.pairs.col}
    if log.row_ptr is not None:
        tensors["row_ptr"] = log.row_ptr
    if log.time is not None:
        tensors["row_time"] = log.time
    for name in "value", "event":
        if (column := getattr(log.signals, name, None)) is not None:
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


def _signals(state: SavedState, meaning: Meaning, count: int) -> Signals | None:
    value = event = None
    if meaning.scale is not None:
        value = state.take("row_value", torch.float32, count).numpy()
        if np.isinf(value).any():
            raise ValueError("'row_value' is not finite")
    if meaning.events:
        codes = state.take("row_event", torch.int16, count)
        check_index("row_event", codes.int(), len(meaning.events))
        event = codes.numpy()
    return None if value is None and event is None else Signals(meaning, value, event)


def _provenance(saved: dict[str, Any]) -> Provenance:
    provenance, reading = Provenance(**saved), saved.get("reading")
    return replace(
        provenance,
        reading=None if reading is None else ReadingProfile(**reading),
        item_columns=dict(provenance.item_columns),
        forgotten=Forgotten(**saved.get("forgotten", {})),
    )


def _left_out_tensors(left_out: LeftOut | None) -> storage.Tensors:
    if left_out is None:
        return {}
    return {
        "left_out_ptr": left_out.pairs.ptr,
        "left_out_items": left_out.pairs.col,
        "left_out_user_ids": _encode(left_out.other_users.tolist()),
        "left_out_item_ids": _encode(left_out.other_items.tolist()),
    }


def _left_out(
    state: SavedState, tensors: storage.Tensors, num_users: int, num_items: int
) -> LeftOut | None:
    if "left_out_ptr" not in state:
        return None
    users = _as_index(_decode(tensors["left_out_user_ids"]))
    items = _as_index(_decode(tensors["left_out_item_ids"]))
    if not (users.is_unique and items.is_unique):
        raise ValueError("the ids of its left-out pairs repeat")
    pairs = state.pairs("left_out", num_users + len(users), num_items + len(items))
    return LeftOut(pairs, users, items)


def _catalogue_tensors(catalogue: Catalogue) -> storage.Tensors:
    tensors = {
        "user_ids": _encode(catalogue.user_ids.tolist()),
        "item_ids": _encode(catalogue.item_ids.tolist()),
    }
    for name in _LABELS:
        if (labels := getattr(catalogue, name)) is not None:
            tensors[name] = _encode(labels.texts.tolist())
            tensors[f"spare_{name}"] = _encode(labels.spare)
    if (content := catalogue.content) is not None:
        numbers = [name for name in content if is_number_column(content[name])]
        texts = {n: as_text(content[n]).tolist() for n in content if n not in numbers}
        tensors["content_columns"] = _encode(content.columns.tolist())
        tensors["content_texts"] = _encode(texts)
        tensors["content_numbers"] = torch.tensor(content[numbers].to_numpy(np.float64))
    return tensors


def _catalogue(tensors: storage.Tensors) -> Catalogue:
    users = _as_index(_decode(tensors["user_ids"]))
    items = _as_index(_decode(tensors["item_ids"]))
    if not (users.is_unique and items.is_unique and len(users) and len(items)):
        raise ValueError("its ids are missing or repeat")
    labels = {name: _labels(tensors, name) for name in _LABELS if name in tensors}
    if any(len(each.texts) != len(items) for each in labels.values()):
        raise ValueError("its titles or categories do not match its items")
    catalogue = Catalogue(users, items, labels.get("titles"), labels.get("categories"))
    if "content_columns" not in tensors:
        return catalogue
    return replace(catalogue, content=_content(tensors, len(items)))


def _content(tensors: storage.Tensors, num_items: int) -> pd.DataFrame:
    names = _decode(tensors["content_columns"])
    texts = _decode(tensors["content_texts"])
    numbers = [name for name in names if name not in texts]
    rows = range(num_items)
    parts = (
        pd.DataFrame(tensors["content_numbers"].numpy(), rows, numbers, np.float64),
        pd.DataFrame(dict(texts), rows, dtype="string"),
    )
    return pd.concat(parts, axis=1)[names]


def _labels(tensors: storage.Tensors, name: str) -> Labels:
    texts, spare = _decode(tensors[name]), {}
    if f"spare_{name}" in tensors:
        spare = dict(_decode(tensors[f"spare_{name}"]))
    if not {*map(type, texts), *map(type, spare.values())} <= {str}:
        raise ValueError(f"its {name} are not all text")
    return Labels(_as_index(texts), spare)


def _encode(values: Any) -> Tensor:
    return torch.from_numpy(np.frombuffer(json.dumps(values).encode(), np.uint8).copy())


def _decode(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


def _as_index(values: Any) -> pd.Index:
    kinds = set(map(type, values))
    if not isinstance(values, list) or kinds not in ({int}, {str}, set()):
        raise ValueError("a list of ids is neither all text nor all integers")
    return pd.Index(values, dtype=np.int64 if kinds == {int} else "str")

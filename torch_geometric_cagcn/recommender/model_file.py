"""The model file. ``docs/model-file.md`` describes its format."""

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
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.reading_profile import ReadingProfile
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.recommender.catalogue import Catalogue
from torch_geometric_cagcn.recommender.labels import Labels
from torch_geometric_cagcn.recommender.left_out import LeftOut
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.provenance import Provenance
from torch_geometric_cagcn.recommender.reranking.reranker import Reranker
from torch_geometric_cagcn.recommender.scorers import SCORERS
from torch_geometric_cagcn.recommender.tuning.settings import Settings

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 3

_CURE = "use a whole file that 'cagcn train' or 'Recommender.save' wrote"
_LARGEST_VALUE = 1e18
_LABELS = "titles", "categories"


@dataclass(frozen=True)
class Contents:
    model: Model
    catalogue: Catalogue
    metrics: dict[str, Any]
    searched: dict[str, Any]  # The settings that make a new fit search as this one did.
    provenance: Provenance
    left_out: LeftOut | None


class Saved:
    """A file's tensors. Every shape and index is checked, since kernels trust them."""

    def __init__(
        self, tensors: storage.Tensors, size: tuple[int, int], device: torch.device
    ) -> None:
        self._tensors, self.device = tensors, device
        self.log = self._log(*size)
        self.graph = self.log.pairs.to(device)

    def __call__(self, name: str, *shape: int | None) -> Tensor:
        """A float32 tensor on the device; ``None`` stands for any length."""
        tensor = self._take(name, torch.float32, *shape)
        if not is_in_range(tensor):
            raise ValueError(f"{name!r} holds NaN, or a number out of all range")
        return tensor.to(self.device)

    def items(self, name: str, *shape: int | None) -> Tensor:
        """An int32 tensor of the items' positions, on the device."""
        tensor = self._take(name, torch.int32, *shape)
        check_index(name, tensor, self.graph.num_cols)
        return tensor.to(self.device)

    def _take(self, name: str, dtype: torch.dtype, *shape: int | None) -> Tensor:
        tensor = self._tensors[name]
        if dtype == torch.float32 and tensor.dtype == torch.float64:
            tensor = tensor.float()  # Release 0.1 saved in torch's default type.
        fits = tensor.dim() == len(shape) and all(
            wanted in (None, found)
            for wanted, found in zip(shape, tensor.shape, strict=True)
        )
        if not fits or tensor.dtype != dtype:
            raise ValueError(f"{name!r} is not {dtype} of shape {list(shape)}")
        return tensor

    def _pointers(self, name: str, count: int, least: int) -> Tensor:
        ptr = self._take(name, torch.int64, count + 1)
        if ptr[0] != 0 or (ptr[1:] - least < ptr[:-1]).any():
            raise ValueError(f"{name!r} does not rise from 0")
        return ptr

    def pairs(self, name: str, num_users: int, num_items: int) -> Csr:
        """Each user's items, on the CPU."""
        ptr = self._pointers(f"{name}_ptr", num_users, 0)
        items = self._take(f"{name}_items", torch.int32, int(ptr[-1]))
        check_index(f"{name}_items", items, num_items)
        pairs = Csr(ptr, items, num_items)
        if (np.diff(Log(pairs).keys) <= 0).any():
            raise ValueError(f"a user's '{name}_items' do not rise")
        return pairs

    def _log(self, num_users: int, num_items: int) -> Log:
        pairs = self.pairs("seen", num_users, num_items)
        log = Log(pairs)
        if "row_ptr" in self._tensors:
            log = replace(log, row_ptr=self._pointers("row_ptr", len(pairs.col), 1))
        if "row_time" in self._tensors:
            log = replace(log, time=self._take("row_time", torch.float64, log.num_rows))
            if not np.isfinite([log.start, log.now]).all():
                raise ValueError("'row_time' is not finite")
        return log


def is_in_range(tensor: Tensor) -> bool:
    """Whether the values can be multiplied in pairs without overflow. NaN cannot."""
    if not tensor.numel():
        return True
    low, high = tensor.aminmax()
    return bool(low > -_LARGEST_VALUE and high < _LARGEST_VALUE)


def locate(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path / FILE_NAME if path.is_dir() else path


def save(path: Path, contents: Contents) -> None:
    model, log = contents.model, contents.model.log
    header = {
        "written_by": __version__,
        "settings": asdict(model.settings),
        "searched": contents.searched,
        "scorers": [scorer.name for scorer in model.scorers],
        "is_row_order": log.is_row_order,
        "ranker": model.reranker and {"is_timed": model.reranker.features.is_timed},
        "metrics": contents.metrics,
        "provenance": asdict(contents.provenance),
    }
    tensors: dict[str, Tensor | None] = {
        "seen_ptr": log.pairs.ptr,
        "seen_items": log.pairs.col,
        "row_ptr": log.row_ptr,
        "row_time": log.time,
    }
    for scorer in model.scorers:
        tensors |= scorer.tensors()
    if model.reranker is not None:
        tensors |= model.reranker.tensors()
    tensors |= _catalogue_tensors(contents.catalogue)
    if (left_out := contents.left_out) is not None:
        tensors |= {
            "left_out_ptr": left_out.pairs.ptr,
            "left_out_items": left_out.pairs.col,
            "left_out_user_ids": _encode(left_out.other_users.tolist()),
            "left_out_item_ids": _encode(left_out.other_items.tolist()),
        }
    present = {name: t for name, t in tensors.items() if t is not None}
    for name, tensor in present.items():
        if tensor.dtype == torch.float32 and not is_in_range(tensor):
            raise InputError(
                f"The model is not saved, since its {name!r} is not finite; train "
                "again with a lower 'lr', or with smaller powers of the degrees"
            )
    storage.write(path, "model", FORMAT_VERSION, header, present)


def load(path: Path, device: torch.device) -> Contents:
    header, tensors = storage.read(path, "model", FORMAT_VERSION, _CURE)
    try:
        catalogue = _catalogue(tensors)
        settings = Settings(**header["settings"])
        if header["format_version"] == 1:
            header["scorers"] = [kind.name for kind in settings.shares()]
            header |= {"ranker": None, "searched": {"tune": settings.tune}}
            settings = replace(settings, tune=())
        size = len(catalogue.user_ids), len(catalogue.item_ids)
        saved, kinds = Saved(tensors, size, device), {k.name: k for k in SCORERS}
        scorers = [kinds[name].load(saved, settings) for name in header["scorers"]]
        if not scorers:
            raise ValueError("it has no scorer")
        if len(set(header["scorers"])) < len(scorers):
            raise ValueError("it lists a scorer twice")
        if not {*map(type, scorers)} >= set(settings.shares()):
            raise ValueError("it lacks a scorer that its settings give a share")
        log = replace(saved.log, is_row_order=bool(header.get("is_row_order")))
        model = Model(settings, log, saved.graph, scorers)
        if header["ranker"] is not None:
            model = replace(
                model, reranker=Reranker.load(saved, model, **header["ranker"])
            )
        metrics, searched = dict(header["metrics"]), dict(header["searched"])
        replace(settings, **searched)  # Checks them.
        left_out = _left_out(saved, tensors) if "left_out_ptr" in tensors else None
        provenance = _provenance(header)
        return Contents(model, catalogue, metrics, searched, provenance, left_out)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{path}' is damaged: {cause}; {_CURE}") from error


def _provenance(header: dict[str, Any]) -> Provenance:
    if header["format_version"] < 3:
        was_tested = "popularity" in header["metrics"]
        return Provenance(test_size=None if was_tested else 0.0)
    saved = Provenance(**header["provenance"])
    reading = header["provenance"]["reading"]
    return replace(
        saved,
        reading=None if reading is None else ReadingProfile(**reading),
        item_columns=dict(saved.item_columns),
    )


def _left_out(saved: Saved, tensors: storage.Tensors) -> LeftOut:
    users = _as_index(_decode(tensors["left_out_user_ids"]))
    items = _as_index(_decode(tensors["left_out_item_ids"]))
    if not (users.is_unique and items.is_unique):
        raise ValueError("the ids of its left-out pairs repeat")
    num_users, num_items = saved.log.size
    pairs = saved.pairs("left_out", num_users + len(users), num_items + len(items))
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
    return tensors


def _catalogue(tensors: storage.Tensors) -> Catalogue:
    users = _as_index(_decode(tensors["user_ids"]))
    items = _as_index(_decode(tensors["item_ids"]))
    if not (users.is_unique and items.is_unique and len(users) and len(items)):
        raise ValueError("its ids are missing or repeat")
    labels = {name: _labels(tensors, name) for name in _LABELS if name in tensors}
    if any(len(each.texts) != len(items) for each in labels.values()):
        raise ValueError("its titles or categories do not match its items")
    return Catalogue(users, items, **labels)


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

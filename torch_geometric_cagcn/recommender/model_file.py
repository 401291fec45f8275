"""The model file. ``docs/recommender.md`` describes its format."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn import __version__, storage
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn.ranker import Ranker, Users
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.recommender.catalogue import Catalogue
from torch_geometric_cagcn.training import Settings
from torch_geometric_cagcn.training.trained import Trained

FILE_NAME = "model.safetensors"
FORMAT_VERSION = 1

_CURE = "use a whole file that 'cagcn train' or 'Recommender.save' wrote"


def locate(path: str | os.PathLike[str]) -> Path:
    path = Path(path)
    return path / FILE_NAME if path.is_dir() else path


def save(
    path: Path, trained: Trained, catalogue: Catalogue, metrics: dict[str, Any]
) -> None:
    header = {
        "written_by": __version__,
        "settings": asdict(trained.settings),
        "metrics": metrics,
    }
    lists = {
        name: _encode(ids) for name, ids in vars(catalogue).items() if ids is not None
    }
    storage.write(path, "model", FORMAT_VERSION, header, _to_tensors(trained) | lists)


def load(path: Path) -> tuple[Trained, Catalogue, dict[str, Any]]:
    header, tensors = storage.read(path, "model", FORMAT_VERSION, _CURE)
    try:
        users, items = _decode(tensors["user_ids"]), _decode(tensors["item_ids"])
        titles = _decode(tensors["titles"]) if "titles" in tensors else None
        if not (users.is_unique and items.is_unique and len(users) and len(items)):
            raise ValueError("its ids are missing or repeat")
        if titles is not None and len(titles) != len(items):
            raise ValueError("its titles do not match its items")
        settings = Settings(**header["settings"])
        trained = _from_tensors(tensors, settings, len(users), len(items))
        return trained, Catalogue(users, items, titles), dict(header["metrics"])
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"'{path}' is damaged: {cause}; {_CURE}") from error


def moved(trained: Trained, device: torch.device) -> Trained:
    if trained.seen.ptr.device == device:
        return trained
    tensors = {name: t.to(device) for name, t in _to_tensors(trained).items()}
    seen = trained.seen
    return _from_tensors(tensors, trained.settings, seen.num_rows, seen.num_cols)


def _to_tensors(trained: Trained) -> storage.Tensors:
    ranker = trained.ranker
    tensors = {
        "seen_ptr": trained.seen.ptr,
        "seen_items": trained.seen.col,
        "user_embedding": ranker.users.embedding,
        "item_embedding": ranker.item_embedding,
        "item_message": trained.item_message,
        "history_weight": trained.history_weight,
    }
    if ranker.paths is not None:
        tensors["path_to_users"] = ranker.paths.to_users.value
        tensors["path_to_items"] = ranker.paths.to_items.value
        tensors["path_feedback"] = ranker.paths.feedback
    return {name: t for name, t in tensors.items() if t is not None}


def _from_tensors(
    tensors: storage.Tensors, settings: Settings, num_users: int, num_items: int
) -> Trained:
    """Checks every shape and index, since the kernels trust them."""

    def take(name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        tensor = tensors[name]
        if tensor.shape != shape or tensor.dtype != dtype:
            raise ValueError(f"{name!r} is not {dtype} of shape {list(shape)}")
        return tensor

    ptr = take("seen_ptr", num_users + 1, dtype=torch.int64)
    if ptr[0] != 0 or (ptr[1:] < ptr[:-1]).any():
        raise ValueError("'seen_ptr' does not rise from 0")
    num_edges, width = int(ptr[-1]), settings.embedding_dim
    seen = Csr(ptr, take("seen_items", num_edges, dtype=torch.int32), num_items)
    check_index("seen_items", seen.col, num_items)
    if ((seen.row * num_items + seen.col).diff() <= 0).any():
        raise ValueError("a user's 'seen_items' do not rise")

    paths = None
    if settings.blend > 0:
        weights = take("path_to_users", num_edges), take("path_to_items", num_edges)
        feedback = take("path_feedback", num_items) if settings.path_sharpen else None
        paths = Paths.over(seen, *weights, feedback)
    if settings.blend == 1:
        return Trained(settings, Ranker(Users(seen, None), None, paths, 1.0))
    users = Users(seen, take("user_embedding", num_users, width))
    ranker = Ranker(
        users, take("item_embedding", num_items, width), paths, settings.blend
    )
    message = take("item_message", num_items, width)
    return Trained(settings, ranker, message, take("history_weight", num_edges))


def _encode(values: pd.Index) -> Tensor:
    text = json.dumps(values.tolist()).encode()
    return torch.from_numpy(np.frombuffer(text, np.uint8).copy())


def _decode(tensor: Tensor) -> pd.Index:
    values = json.loads(tensor.numpy().tobytes())
    if not isinstance(values, list) or set(map(type, values)) not in ({int}, {str}):
        raise ValueError("a list of ids is neither all text nor all integers")
    return pd.Index(values, dtype="str" if isinstance(values[0], str) else np.int64)

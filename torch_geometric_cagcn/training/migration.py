"""The checkpoints of earlier releases, in the form that a ``RunStore`` reads."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.storage.container import Tensors
from torch_geometric_cagcn.utils.modules import sub_state_dict

Header = dict[str, Any]

# A preset of release 0.3 had other values for these. Its weights can go on under any.
PRESET_CHANGES = "num_candidates", "num_folds", "tune"
_STAGES_OF_FORMAT_1 = {"Refitting": "known", "Refitting on everything": "everything"}
_TENSORS_OF_FORMAT_1 = {
    "weights": "weights/embedding.weight",
    "best_weights": "best_weights/embedding.weight",
    "means": "optimizer/embedding.weight/exp_avg",
    "squares": "optimizer/embedding.weight/exp_avg_sq",
}


def migrate(kind: str, old: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Converts to the current format, with ``checksums`` for :func:`has_same_data`."""
    convert = {
        "checkpoint": _from_recommender,
        "trainer-checkpoint": _from_trainer,
        "comparison": _from_comparison,
        "study-run": _from_study_run,
    }[kind]
    header, tensors = convert(old, tensors)
    defaults: Header = {
        "job": {},
        "states": [],
        "results": [],
        "checksums": None,
        "migrated_settings": {},
        "is_from_first_release": False,
    }
    return defaults | header, tensors


def may_be_same_data(kind: str, states: Mapping[Any, Any], data: Sequence[Any]) -> bool:
    """Release 0.3 hashed feedback and catalogues as it guessed them, which cannot be
    repeated. For such data, only the numbers of users and items can be compared.
    """
    if kind != "checkpoint" or (data[0].past.feedback is None and len(data) == 3):
        return False
    searched = [
        state for key, state in states.items() if dict(key)["stage"] == "search"
    ]
    tables = [
        t for state in searched for n, t in state.tensors().items() if "embedding" in n
    ]
    if any(len(table) != sum(data[0].past.size) for table in tables):
        return False
    warn(
        "Release 0.3 began this run, so its data could be compared only by size. If "
        "the files or the split have changed since, start it again"
    )
    return True


def has_same_data(
    kind: str, checksums: dict[str, int], settings: Header, data: Sequence[Any]
) -> bool:
    """Whether an old file's ``checksums`` are those of ``data``."""
    if kind == "trainer-checkpoint":
        return checksums["graph"] == _crc(data)
    if kind == "comparison":
        return checksums["data"] == _crc_of_comparison(data, settings["repeats"])
    return _has_same_folds(checksums, [fold for fold in data[:2] if fold is not None])


def rename_study_run(file: Path, train: Tensor, test: Tensor, recipe: str) -> None:
    """Renames an older release's files of the run, which end in another checksum."""
    model_and_seed = file.stem.rpartition("-")[0]
    of_edges = _crc([torch.cat([train, test], dim=1)], start=train.size(1))
    checksum = zlib.crc32(recipe.encode(), of_edges)
    for suffix in ".safetensors", ".checkpoint":
        old = file.with_name(f"{model_and_seed}-{checksum:08x}{suffix}")
        if old.exists():
            old.replace(file.with_suffix(suffix))


def _from_recommender(old: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Keeps the trained weights. The settings may differ, since presets change."""
    settings = dict(old["job"])
    checksums = {"pairs": settings.pop("data or split")}
    times = settings.pop("set of times", None)
    is_first = old["format_version"] == 1 or old["began_in_version_1"]
    if not is_first:
        checksums["times"] = times
    if old["format_version"] == 1:
        runs = [
            _run_of_format_1(label, entry, tensors)
            for label, entry in old["runs"].items()
        ]
    else:
        runs = [
            (entry, sub_state_dict(f"{number}/", tensors))
            for number, entry in enumerate(old["runs"])
        ]
    scorer = "module" if settings.get("module_name") else "embeddings"
    states, tensors = _numbered(
        (entry | {"key": entry["key"] | {"scorer": scorer}}, own)
        for entry, own in runs
        if own  # The weights of a run that lost the search were freed.
    )
    header = {"states": states, "checksums": checksums, "migrated_settings": settings}
    return header | {"is_from_first_release": is_first}, tensors


def _run_of_format_1(
    label: str, entry: Header, tensors: Tensors
) -> tuple[Header, Tensors]:
    """There, a run had a label such as ``"Training gamma=0.0 fusion=sum"``."""
    key: Header = {"stage": _STAGES_OF_FORMAT_1.get(label, "search")}
    for word in label.split():
        if "=" in word:
            name, text = word.split("=")
            key[name] = text if text.isalpha() else float(text)
    own = sub_state_dict(f"{label}/", tensors)
    return entry | {"key": key}, {_TENSORS_OF_FORMAT_1[n]: t for n, t in own.items()}


def _from_trainer(old: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    settings = dict(old["identity"])
    checksums = {"graph": settings.pop("graph")}
    states, tensors = _numbered(
        (entry | {"key": {"stage": stage}}, sub_state_dict(f"{stage}/", tensors))
        for stage, entry in old["runs"].items()
    )
    header = {"states": states, "checksums": checksums}
    return header | {"job": settings, "migrated_settings": settings}, tensors


def _from_comparison(old: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    settings = dict(old["job"])
    checksums = {"data": settings.pop("data")}
    results = [{"key": {"run": run}, "value": v} for run, v in old["runs"].items()]
    header = {"results": results, "checksums": checksums}
    return header | {"job": settings, "migrated_settings": settings}, tensors


def _from_study_run(old: Header, tensors: Tensors) -> tuple[Header, Tensors]:
    """Such a file identifies its job only by its name."""
    results = [
        {"key": {"result": name}, "value": old.get(name)}
        for name in ("lists", "history", "cir_seconds")
    ]
    return {"results": results}, {"results/0": tensors["lists"]}


def _numbered(runs: Iterable[tuple[Header, Tensors]]) -> tuple[list[Header], Tensors]:
    states: list[Header] = []
    tensors: Tensors = {}
    for number, (entry, own) in enumerate(runs):
        states.append(entry)
        tensors |= {f"{number}/{name}": tensor for name, tensor in own.items()}
    return states, tensors


def _has_same_folds(checksums: dict[str, int], folds: list[Fold]) -> bool:
    whole = _crc(log.edge_index for f in folds for log in (f.past, f.future))
    if "times" in checksums:
        times = _crc(fold.past.time for fold in folds)
        return checksums == {"pairs": whole, "times": times}
    # Release 0.1 knew only each pair's first row, so its futures had no repeats.
    without_repeats = _crc(
        edges
        for fold in folds
        for edges in (fold.past.edge_index, fold.future.edge_index[:, ~fold.is_repeat])
    )
    return checksums["pairs"] in (whole, without_repeats)


def _crc_of_comparison(data: Sequence[Interactions | None], repeats: bool) -> int:
    arrays = []
    for part in filter(None, data):
        arrays += [part.edge_index, part.time]
        if repeats:
            arrays.append(part.count)
            if part.row_time is not None and part.num_rows > part.num_edges:
                arrays += [part.row_edge, part.row_time]
    return _crc(arrays)


def _crc(arrays: Iterable[Tensor | np.ndarray | None], start: int = 0) -> int:
    crc = start
    for array in arrays:
        if array is not None:
            crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc

"""Writing a model's folder, for :meth:`Recommender.save` and the commands alike."""

import json
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch_geometric_cagcn.apps.recommender import model_file
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.storage.file_names import (
    AUDIT_FILES,
    METRICS_FILE,
    MODEL,
    RUN_FILES,
)
from torch_geometric_cagcn.storage.output_folder import OutputFolder


def write_folder(
    folder: OutputFolder,
    state: State,
    record: Mapping[str, Any] | None,
    keep: Collection[str],
    is_erasure: bool,
    write_reports: Callable[[Path], None] | None = None,
    like: Path | None = None,
) -> None:
    """Replaces the model in a folder whose lock the caller holds.

    Args:
        record: What ``metrics.json`` holds beside the model's scores and settings.
            Without one, that file is not written.
        keep: The other files that stay.
        is_erasure: Whether the reports there may name an id that has been forgotten.
        write_reports: Writes new reports into the folder that it is given.
        like: A file whose permissions the new ones must not exceed.
    """
    if is_erasure:
        keep = set(keep).difference(AUDIT_FILES)
    if record and state.provenance.forgotten:
        record = _without_reading(record)
    with folder.replacing(keep, like) as new:
        model_file.save(new / MODEL, state)
        if write_reports is not None:
            write_reports(new)
        if record is not None:
            settings = asdict(state.model.settings)
            facts = {**state.metrics, **record, "settings": settings}
            (new / METRICS_FILE).write_text(json.dumps(facts, indent=2) + "\n")
    others = [n for n in os.listdir(folder.path) if n not in RUN_FILES and n[0] != "."]
    if is_erasure and others:
        warnings.warn(
            f"'{folder.path}' also holds {sorted(others)[:5]}, which may name what the "
            "model has forgotten; delete them, or write them again",
            stacklevel=4,
        )


def read_record(folder: Path) -> dict[str, Any]:
    """What ``metrics.json`` says of the run. The model holds its own scores."""
    try:
        facts = json.loads((folder / METRICS_FILE).read_bytes())
        names = "settings", "reading", "run", "update"
        return {name: facts[name] for name in names if name in facts}
    except (FileNotFoundError, TypeError, ValueError):
        return {}


def _without_reading(record: Mapping[str, Any]) -> dict[str, Any]:
    """Readers quote cells and paths, in which a forgotten id can have any spelling."""
    return {
        name: _without_reading(value) if name == "update" else value
        for name, value in record.items()
        if name != "reading"
    }

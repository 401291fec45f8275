"""The folder that a training run leaves."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.file_names import AUDIT_FILES, METRICS_FILE, MODEL
from torch_geometric_cagcn.files import atomic_path
from torch_geometric_cagcn.output_folder import OutputFolder

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data.summary import Summary

CHECKPOINT = "checkpoint.safetensors"
EMBEDDING_FILES = ("users.csv", "items.csv")
AGREEMENT_FILE = "agreement.json"
# `OutputFolder` moves the second name in last, so metrics.json marks a complete set.
RESULTS = (MODEL, METRICS_FILE, "history.csv", *AUDIT_FILES)
# Marks a run that has not ended. It holds `_INTERRUPTED` if Ctrl-C saved the model.
_UNFINISHED = ".unfinished"
_INTERRUPTED = "interrupted"
RUN_FILES = (*RESULTS, CHECKPOINT, _UNFINISHED)


def holds(out: Path, *names: str) -> bool:
    # Unlike `Path.exists`, this does not fail on a folder that may not be entered.
    return any(os.path.exists(out / name) for name in names)


def is_unfinished(out: Path) -> bool:
    return holds(out, CHECKPOINT, _UNFINISHED)


def is_finished(out: Path) -> bool:
    return holds(out, METRICS_FILE) and not is_unfinished(out)


def model_inputs(path: Path) -> list[Path]:
    """The files that make up a model, given as its file or as its folder."""
    return [path / name for name in RESULTS] if path.is_dir() else [path]


@contextmanager
def running(out: Path) -> Iterator[None]:
    """Marks the folder unfinished, so that `--resume` continues a killed new run."""
    is_marked_here = holds(out, *RESULTS) and not is_unfinished(out)
    if is_marked_here:
        (out / _UNFINISHED).touch()
    try:
        yield
    except Exception as error:
        if is_marked_here:
            (out / _UNFINISHED).unlink(missing_ok=True)
        if not isinstance(error, InputError) and is_unfinished(out):
            error.add_note(f"What was saved in '{out}' is kept; --resume goes on")
        raise


def write_model_alone(model: "Recommender", folder: OutputFolder) -> bool:
    """Saves the model of a stopped run, unless it would replace finished results."""
    marker = folder.path / _UNFINISHED
    is_interrupted_model = (
        marker.exists() and marker.read_bytes() == _INTERRUPTED.encode()
    )
    if holds(folder.path, *RESULTS) and not is_interrupted_model:
        return False
    marker.write_text(_INTERRUPTED if model.metrics.get("interrupted") else "")
    with folder.replacing(keep=RUN_FILES) as new:
        model.save(new / MODEL)
    return True


def write_results(
    model: "Recommender",
    folder: OutputFolder,
    reading: Mapping[str, "Summary"],
    run: dict[str, Any],
    spreadsheet_safe: bool = False,
    with_audit: bool = True,
) -> None:
    """Replaces the earlier results. The run is unfinished until all are in place."""
    facts = model.metrics | {
        "settings": asdict(model.settings),
        "reading": {role: asdict(summary) for role, summary in reading.items()},
        "run": run,
    }
    marker, checkpoint = folder.path / _UNFINISHED, folder.path / CHECKPOINT
    with folder.replacing(keep=[_UNFINISHED, CHECKPOINT]) as new:
        model.save(new / MODEL)
        write_reports(model, new, reading, spreadsheet_safe, with_audit)
        with atomic_path(new / METRICS_FILE) as scratch:
            scratch.write_text(json.dumps(facts, indent=2) + "\n")
        marker.write_text("")  # From here on, the model may be a finished one.
    marker.unlink()
    checkpoint.unlink(missing_ok=True)


def write_reports(
    model: "Recommender",
    new: Path,
    reading: Mapping[str, "Summary"],
    spreadsheet_safe: bool,
    with_audit: bool,
) -> None:
    """The training curve and the audit of the model's last fit."""
    import pandas as pd

    from torch_geometric_cagcn.data import write_csv

    if model.history:
        write_csv(pd.DataFrame(model.history), new / "history.csv")
    if with_audit and "popularity" in model.metrics:
        audit = model.audit()
        audit.reading = dict(reading)
        audit.save(new, spreadsheet_safe=spreadsheet_safe)

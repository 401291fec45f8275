"""The folder that a training run leaves, and its record for ``--resume``."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.file_names import (
    CHECKPOINT,
    METRICS_FILE,
    RESULTS,
    RUN_FILES,
    UNFINISHED,
)
from torch_geometric_cagcn.storage.output_folder import OutputFolder

# Inputs are compared by content, not by path, so that they may be moved or piped.
_INPUTS = {
    "train": "the training data",
    "val": "the validation data",
    "test": "the test data",
    "items": "the catalogue",
    "titles": "the titles",
    "categories": "the categories",
}
_NOT_RECORDED = {*_INPUTS, "files", "data_root", "out", "resume", "overwrite", "device"}

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data.summary import Summary

EMBEDDING_FILES = ("users.csv", "items.csv")
AGREEMENT_FILE = "agreement.json"
_INTERRUPTED = "interrupted"  # What the marker holds if Ctrl-C saved the model.


def record_run(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The running command's options that have a value, and a digest of each input."""
    from torch_geometric_cagcn.data.fingerprint import fingerprint

    options = {
        name: value
        for name, value in click.get_current_context().params.items()
        if name not in _NOT_RECORDED and value not in (None, ())
    }
    digests = {role: fingerprint(data) for role, data in inputs.items()}
    return json.loads(json.dumps({"options": options, "inputs": digests}, default=str))


def check_same_run(out: Path, run: dict[str, Any]) -> None:
    """Raises if the finished run in ``out`` had other options or other inputs."""
    try:
        facts = json.loads((out / METRICS_FILE).read_bytes())
        found = list(_other_options(facts, run["options"]))
        found += _other_inputs(facts["run"]["inputs"], run["inputs"])
    except (ValueError, LookupError, TypeError, AttributeError):
        found = [f"its {METRICS_FILE} does not say what that run was given"]
    if found:
        raise InputError(
            f"'{out}' holds the results of another run: {'; '.join(found)}. Repeat "
            "that run's arguments, choose another --out, or pass --overwrite"
        )


def _other_options(facts: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    """Describes the options that differ. Only those given this time are compared."""
    context = click.get_current_context()
    earlier = facts["settings"] | facts["run"]["options"]
    for name, new in options.items():
        is_given = context.get_parameter_source(name) is not ParameterSource.DEFAULT
        old = earlier.get(name, "not given")
        if is_given and old != new:
            yield f"{argument(name)} was {old}, and is now {new}"


def _other_inputs(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for role, words in _INPUTS.items():
        old, new = then.get(role), now.get(role)
        if old and new and old != new:
            yield f"{words} changed"
        elif old != new:
            yield f"--{role} was {'given, and is now missing' if old else 'not given'}"


def holds(out: Path, *names: str) -> bool:
    # Unlike `Path.exists`, this does not fail on a folder that may not be entered.
    return any(os.path.exists(out / name) for name in names)


def is_unfinished(out: Path) -> bool:
    return holds(out, CHECKPOINT, UNFINISHED)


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
        (out / UNFINISHED).touch()
    try:
        yield
    except Exception as error:
        if is_marked_here:
            (out / UNFINISHED).unlink(missing_ok=True)
        if not isinstance(error, InputError) and is_unfinished(out):
            error.add_note(f"What was saved in '{out}' is kept; --resume goes on")
        raise


def write_model_alone(model: "Recommender", folder: OutputFolder) -> bool:
    """Saves the model of a stopped run, unless it would replace finished results."""
    marker = folder.path / UNFINISHED
    is_interrupted_model = (
        marker.exists() and marker.read_bytes() == _INTERRUPTED.encode()
    )
    if holds(folder.path, *RESULTS) and not is_interrupted_model:
        return False
    marker.write_text(_INTERRUPTED if model.metrics.get("interrupted") else "")
    model.save_into(folder, None, keep=RUN_FILES)
    return True


def write_results(
    model: "Recommender",
    folder: OutputFolder,
    reading: Mapping[str, "Summary"],
    run: dict[str, Any],
) -> None:
    """Replaces the earlier results. The run is unfinished until all are in place."""
    record = {
        "reading": {role: asdict(each) for role, each in reading.items()},
        "run": run,
    }
    marker, checkpoint = folder.path / UNFINISHED, folder.path / CHECKPOINT
    marker.write_text("")  # From here on, the model may be a finished one.
    model.save_into(folder, record, [UNFINISHED, CHECKPOINT], dict(reading))
    marker.unlink()
    checkpoint.unlink(missing_ok=True)

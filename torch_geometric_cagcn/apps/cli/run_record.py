"""What a training run was given, so that ``--resume`` can tell it from another."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage.file_names import METRICS_FILE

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

"""What a training run was given, so that ``--resume`` can tell it from another."""

import json
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from torch_geometric_cagcn.cli.results import METRICS_FILE, MODEL
from torch_geometric_cagcn.errors import InputError

# Inputs are compared by content, not by path, so that they may be moved or piped.
_INPUTS = {
    "train": "the training data",
    "val": "the validation data",
    "test": "the test data",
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


def check_same_run(out: Path, run: dict[str, Any], train: Any) -> None:
    """Raises if the finished run in ``out`` had other options or other inputs."""
    try:
        facts = json.loads((out / METRICS_FILE).read_bytes())
        found = list(_other_options(facts, run["options"]))
        if "run" in facts:
            found += _other_inputs(facts["run"]["inputs"], run["inputs"])
        else:
            found += _other_ids(out, train)
    except (ValueError, LookupError, TypeError, AttributeError):
        found = [f"its {METRICS_FILE} or its model cannot be read"]
    if found:
        raise InputError(
            f"'{out}' holds the results of another run: {'; '.join(found)}. Repeat "
            "that run's arguments, choose another --out, or pass --overwrite"
        )


def _other_options(facts: dict[str, Any], options: dict[str, Any]) -> Iterator[str]:
    """Describes the options that differ. Only those given this time are compared."""
    context = click.get_current_context()
    earlier = facts["settings"] | facts.get("run", {}).get("options", {})
    for name, new in options.items():
        is_given = context.get_parameter_source(name) is not ParameterSource.DEFAULT
        old = earlier.get(name, "not given" if "run" in facts else new)
        if is_given and old != new:
            yield f"'{name}' was {old}, and is now {new}"


def _other_inputs(then: dict[str, str], now: dict[str, str]) -> Iterator[str]:
    for role, words in _INPUTS.items():
        old, new = then.get(role), now.get(role)
        if old and new and old != new:
            yield f"{words} changed"
        elif old != new:
            yield f"--{role} was {'given, and is now missing' if old else 'not given'}"


def _other_ids(out: Path, train: Any) -> Iterator[str]:
    """Release 0.1 kept no record of the inputs, which leaves the ids to compare."""
    from torch_geometric_cagcn import Recommender
    from torch_geometric_cagcn.data import match_ids

    model = Recommender.load(out / MODEL)
    pairs = (model.user_ids, train.user_ids), (model.item_ids, train.item_ids)
    if any((match_ids(known, given) < 0).any() for known, given in pairs):
        yield "the training data has ids that its model does not know"
    warnings.warn(
        f"'{out}' does not record its inputs, so only ids and settings were compared",
        stacklevel=1,
    )

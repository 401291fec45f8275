"""A model's folder: its files, and the record by which a run is resumed or repeated.

It imports torch only to write, so that a command can refuse a folder at once.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.errors import InputError, warn
from torch_geometric_cagcn.storage.file_names import (
    AUDIT_FILES,
    CHECKPOINT,
    HISTORY_FILE,
    METRICS_FILE,
    MODEL,
    RESULTS,
    RUN_FILES,
    UNFINISHED,
)
from torch_geometric_cagcn.storage.output_folder import (
    OutputFolder,
    check_may_replace,
    holds,
)

if TYPE_CHECKING:
    from torch_geometric_cagcn.apps.recommender.state import State
    from torch_geometric_cagcn.data.summary import Summary

_INPUTS = {
    "train": "the training data",
    "val": "the validation data",
    "test": "the test data",
    "items": "the catalogue",
    "titles": "the titles",
    "categories": "the categories",
}
Save = Callable[..., None]  # A recommender's `save_into`.

_INTERRUPTED = b"interrupted"  # What the marker holds if Ctrl-C saved the model.


def model_files(path: Path) -> list[Path]:
    """The files that make up a model, given as its file or as its folder."""
    return [path / name for name in RESULTS] if path.is_dir() else [path]


def digests(inputs: Mapping[str, Any]) -> dict[str, str]:
    """Inputs count by their content, so that they may be moved or piped."""
    from torch_geometric_cagcn.data.fingerprint import fingerprint

    return {
        name: fingerprint(each) for name, each in inputs.items() if each is not None
    }


def describe_run(
    options: Mapping[str, Any], inputs: Mapping[str, Any]
) -> dict[str, Any]:
    given = {name: value for name, value in options.items() if value not in (None, ())}
    run = {"options": given, "inputs": digests(inputs)}
    return json.loads(json.dumps(run, default=str))


def describe_update(
    source: Path, inputs: Mapping[str, Any], refit: bool
) -> dict[str, Any]:
    with source.open("rb") as file:
        model = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return digests(inputs) | {"model": model, "refit": refit}


class ModelFolder(OutputFolder):
    def __init__(self, path: Path, inputs: Sequence[str | Path] = ()) -> None:
        super().__init__(path, RUN_FILES, inputs)

    @classmethod
    def for_training(cls, path: Path, inputs: list[str]) -> "ModelFolder":
        """A folder of data may hold an earlier run, whose files are no input."""
        if holds(path, MODEL, CHECKPOINT):
            inputs = [
                p
                for p in inputs
                if not path.resolve().is_relative_to(os.path.realpath(p))
            ]
        return cls(path, inputs)

    @property
    def is_unfinished(self) -> bool:
        return holds(self.path, CHECKPOINT, UNFINISHED)

    @property
    def is_finished(self) -> bool:
        return holds(self.path, METRICS_FILE) and not self.is_unfinished

    def read_record(self) -> dict[str, Any]:
        """What ``metrics.json`` says of the run. The model holds its own scores."""
        try:
            facts = json.loads((self.path / METRICS_FILE).read_bytes())
            names = "settings", "reading", "run", "update"
            return {name: facts[name] for name in names if name in facts}
        except (FileNotFoundError, TypeError, ValueError):
            return {}

    def check_same_run(self, run: dict[str, Any], given: Collection[str]) -> None:
        """Raises if the finished run had other inputs, or other ``given`` options."""
        try:
            found = list(_differences(self.read_record(), run, given))
        except (LookupError, TypeError, AttributeError):
            found = [f"its {METRICS_FILE} does not say what that run was given"]
        if found:
            raise InputError(
                f"'{self.path}' holds the results of another run: {'; '.join(found)}. "
                "Repeat that run's arguments, choose another --out, or pass --overwrite"
            )

    @contextmanager
    def training(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Marks earlier results unfinished, so that a killed new run can be resumed."""
        if self.is_unfinished and not (resume or overwrite):
            raise InputError(
                f"'{self.path}' holds an unfinished run; pass --resume, or --overwrite"
            )
        has_results = holds(self.path, *RESULTS) and not self.is_unfinished
        # Resuming must not replace a model or a report that something else wrote.
        check_may_replace(self, overwrite or (resume and not has_results))
        if has_results:
            (self.path / UNFINISHED).touch()
        try:
            yield
        except Exception as error:
            if has_results:
                (self.path / UNFINISHED).unlink(missing_ok=True)
            if not isinstance(error, InputError) and self.is_unfinished:
                error.add_note(
                    f"What was saved in '{self.path}' is kept; --resume goes on"
                )
            raise

    def finish(
        self,
        save: Save,
        reading: Mapping[str, "Summary"],
        run: dict[str, Any],
    ) -> None:
        """Replaces the earlier results. The run is unfinished until all are there."""
        record = {
            "reading": {n: asdict(each) for n, each in reading.items()},
            "run": run,
        }
        marker = self.path / UNFINISHED
        marker.write_bytes(b"")  # From here on, the model may be a finished one.
        save(self, record, [UNFINISHED, CHECKPOINT], reading)
        marker.unlink()
        (self.path / CHECKPOINT).unlink(missing_ok=True)

    def keep_partial(self, save: Save, is_interrupted: bool) -> bool:
        """Saves the model of a stopped run, unless that replaces finished results."""
        marker = self.path / UNFINISHED
        is_partial = marker.exists() and marker.read_bytes() == _INTERRUPTED
        if holds(self.path, *RESULTS) and not is_partial:
            return False
        marker.write_bytes(_INTERRUPTED if is_interrupted else b"")
        save(self, None, keep=RUN_FILES)
        return True

    def write(
        self,
        state: "State",
        record: Mapping[str, Any] | None,
        keep: Collection[str],
        is_erasure: bool,
        reading: Mapping[str, "Summary"] | None,
        like: Path | None,
        progress: bool,
    ) -> None:
        """Replaces the model.

        Args:
            record: What ``metrics.json`` holds beside the model's scores and settings.
                Without one, that file is not written.
            keep: The other files that stay.
            is_erasure: Whether the reports there may name a forgotten id.
            reading: How each input was read. With it, the reports are written too.
            like: A file whose permissions the new ones must not exceed.
        """
        import pandas as pd

        from torch_geometric_cagcn.apps.recommender import model_file
        from torch_geometric_cagcn.data import write_csv

        if is_erasure:
            keep = set(keep).difference(AUDIT_FILES)
        if record and state.provenance.forgotten:
            record = _without_reading(record)
        with self.replacing(keep, like) as new:
            model_file.save(new / MODEL, state)
            if reading is not None and state.history:
                write_csv(pd.DataFrame(state.history), new / HISTORY_FILE)
            if reading is not None and state.audit is not None:
                audit = state.run_audit(progress)
                audit.reading = {} if state.provenance.forgotten else dict(reading)
                options = (record or {}).get("run", {}).get("options", {})
                audit.save(new, spreadsheet_safe=options.get("spreadsheet_safe", False))
            if record is not None:
                facts = {
                    **state.metrics,
                    **record,
                    "settings": asdict(state.model.settings),
                }
                (new / METRICS_FILE).write_text(json.dumps(facts, indent=2) + "\n")
        others = [
            n for n in os.listdir(self.path) if n not in RUN_FILES and n[0] != "."
        ]
        if is_erasure and others:
            warn(
                f"'{self.path}' also holds {sorted(others)[:5]}, which may name what "
                "the model has forgotten; delete them, or write them again"
            )


def _differences(
    record: dict[str, Any], run: dict[str, Any], given: Collection[str]
) -> Iterator[str]:
    earlier = record["settings"] | record["run"]["options"]
    for name, new in run["options"].items():
        if name in given and (old := earlier.get(name, "not given")) != new:
            yield f"{argument(name)} was {old}, and is now {new}"
    for role, words in _INPUTS.items():
        old, new = record["run"]["inputs"].get(role), run["inputs"].get(role)
        if old and new and old != new:
            yield f"{words} changed"
        elif old != new:
            yield f"--{role} was {'given, and is now missing' if old else 'not given'}"


def _without_reading(record: Mapping[str, Any]) -> dict[str, Any]:
    """Readers quote cells and paths, in which a forgotten id can have any spelling."""
    return {
        name: _without_reading(value) if name == "update" else value
        for name, value in record.items()
        if name != "reading"
    }

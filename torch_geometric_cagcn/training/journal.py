"""What a job has done so far, kept on disk so that it can go on after a kill."""

import time
from pathlib import Path
from typing import Any

import torch

from torch_geometric_cagcn import storage
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.training.state import TrainState

FORMAT_VERSION = 1
SECONDS_BETWEEN_SAVES = 10.0

_GROUPS = {
    "weights/embedding.weight": "weights",
    "optimizer/embedding.weight/exp_avg": "means",
    "optimizer/embedding.weight/exp_avg_sq": "squares",
    "best_weights/embedding.weight": "best_weights",
}
_CURE = "delete it, and train again without --resume"


class Journal:
    """Training runs by name, and validation scores by candidate.

    A resumed job starts from the top, and finds here whatever it has done before.
    """

    def __init__(
        self, path: Path | None = None, job: dict[str, Any] | None = None
    ) -> None:
        self.path, self.job = path, job or {}
        self.runs: dict[str, TrainState] = {}
        self.scores: dict[str, dict[str, float] | None] = {}
        self._next_save = time.monotonic()

    def save_if_due(self) -> None:
        """Saves now and then, taking a twentieth of the time at most."""
        started = time.monotonic()
        if self.path is not None and self.agree(started >= self._next_save):
            self.save()
            ended = time.monotonic()
            self._next_save = ended + max(SECONDS_BETWEEN_SAVES, 20 * (ended - started))

    def save(self) -> None:
        runs, tensors = {}, {}
        for name, state in self.runs.items():
            runs[name] = state.facts()
            for key, table in state.tensors().items():
                tensors[f"{name}/{_GROUPS[key]}"] = self._to_disk(table)
        self._write({"job": self.job, "runs": runs, "scores": self.scores}, tensors)

    def load(self, device: torch.device, shape: tuple[int, int]) -> None:
        """Takes up the saved job, if there is one. Its tables must have ``shape``."""
        if self.path is None or not self.path.exists():
            return
        header, tensors = storage.read(self.path, "checkpoint", FORMAT_VERSION, _CURE)
        try:
            self._check_job(dict(header["job"]))
            scores = _as_scores(header["scores"])
            runs = {
                name: _as_state(name, facts, tensors, shape)
                for name, facts in header["runs"].items()
            }
        except InputError:
            raise
        except (
            AttributeError,
            KeyError,
            TypeError,
            ValueError,
            OverflowError,
        ) as error:
            raise InputError(f"'{self.path}' is damaged ({error}); {_CURE}") from error
        for state in runs.values():
            for tables in (state.weights, state.optimizer, state.best_weights):
                for key, table in tables.items():
                    tables[key] = self._from_disk(table).to(device)
        self.runs, self.scores = runs, scores

    def agree(self, decision: bool) -> bool:
        """Settles a decision that depends on the clock, for all who do the job."""
        return decision

    def _check_job(self, job: dict[str, Any]) -> None:
        # A setting that a later release adds is missing from older checkpoints.
        if changed := [name for name in job if self.job.get(name) != job[name]]:
            raise InputError(
                f"'{self.path}' is from a run with another {' and '.join(changed)}; "
                f"repeat that run's arguments, or {_CURE}"
            )

    def _write(self, header: dict[str, Any], tensors: storage.Tensors) -> None:
        assert self.path is not None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        storage.write(self.path, "checkpoint", FORMAT_VERSION, header, tensors)

    def _to_disk(self, table: torch.Tensor) -> torch.Tensor:
        return table

    def _from_disk(self, table: torch.Tensor) -> torch.Tensor:
        return table


def _as_scores(saved: dict[str, Any]) -> dict[str, dict[str, float] | None]:
    return {key: None if s is None else _as_numbers(s) for key, s in saved.items()}


def _as_numbers(record: dict[str, Any]) -> dict[str, float]:
    if not record or not all(isinstance(v, int | float) for v in record.values()):
        raise ValueError("a record does not hold numbers")
    return record


def _as_state(
    name: str, facts: dict[str, Any], tensors: storage.Tensors, shape: tuple[int, int]
) -> TrainState:
    """Checks every table, since the kernels trust them."""
    tables = {
        key: tensors[f"{name}/{group}"]
        for key, group in _GROUPS.items()
        if f"{name}/{group}" in tensors
    }
    for table in tables.values():
        if table.shape != shape or table.dtype != torch.get_default_dtype():
            raise ValueError(f"a table of {name!r} does not fit the model")
    state = TrainState.restore(facts, tables)
    if len(state.optimizer) not in (0, 2 * len(state.weights)):
        raise ValueError(f"{name!r} is incomplete")
    return state

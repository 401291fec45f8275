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

_GROUPS = ("weights", "means", "squares", "best_weights")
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
            runs[name] = {k: v for k, v in vars(state).items() if k not in _GROUPS}
            for group in _GROUPS:
                for table in getattr(state, group):
                    tensors[f"{name}/{group}"] = self._to_disk(table)
        self._write({"job": self.job, "runs": runs, "scores": self.scores}, tensors)

    def load(self, device: torch.device) -> None:
        """Takes up the saved job, if there is one."""
        if self.path is None or not self.path.exists():
            return
        header, tensors = storage.read(self.path, "checkpoint", FORMAT_VERSION, _CURE)
        # A setting that a later release adds is missing from older checkpoints.
        if changed := [k for k, v in header["job"].items() if self.job.get(k) != v]:
            raise InputError(
                f"'{self.path}' is from a run with another {' and '.join(changed)}; "
                f"repeat that run's arguments, or {_CURE}"
            )
        self.scores = header["scores"]
        for name, facts in header["runs"].items():
            saved = {group: tensors.get(f"{name}/{group}") for group in _GROUPS}
            tables = {
                group: [] if table is None else [self._from_disk(table).to(device)]
                for group, table in saved.items()
            }
            self.runs[name] = TrainState(**(facts | tables))

    def agree(self, decision: bool) -> bool:
        """Settles a decision that depends on the clock, for all who do the job."""
        return decision

    def _write(self, header: dict[str, Any], tensors: storage.Tensors) -> None:
        assert self.path is not None
        self.path.parent.mkdir(parents=True, exist_ok=True)
        storage.write(self.path, "checkpoint", FORMAT_VERSION, header, tensors)

    def _to_disk(self, table: torch.Tensor) -> torch.Tensor:
        return table

    def _from_disk(self, table: torch.Tensor) -> torch.Tensor:
        return table

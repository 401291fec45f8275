"""What a job has done so far, kept on disk so that it can go on after a kill."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn import storage
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.recommender.model_file import FILE_NAME
from torch_geometric_cagcn.training.checkpoint import (
    SaveTimer,
    as_saved,
    check_identity,
)
from torch_geometric_cagcn.training.state import TrainState

FORMAT_VERSION = 2
_CURE = "delete it, and train again without 'resume'"

Key = frozenset[tuple[str, Any]]  # The items of a dictionary of settings.


class Checkpoint:
    """Training runs and validation scores, each under the settings that shaped it.

    A resumed job starts from the top, and finds here whatever it has done before. In a
    cluster, rank 0 writes whole tables to one file, so any number of ranks can resume.
    """

    def __init__(
        self, path: Path | None = None, cluster: Cluster = ONE_PROCESS
    ) -> None:
        self.path, self.cluster = path, cluster
        self.runs: dict[Key, TrainState] = {}
        self.finished: set[Key] = set()  # The runs that this process saw to their end.
        # `None` marks a trial that the budget did not allow.
        self.trials: dict[Key, dict[str, float] | None] = {}
        # A job begun by release 0.1 has to end as it would have there.
        self.began_in_version_1 = False
        self._job: dict[str, Any] = {}
        self._timer = SaveTimer()

    def load(self) -> None:
        """Takes up the saved work, if there is any."""
        exists = self.path is not None and self.path.exists()
        if self.cluster.any(exists) and self.cluster.any(not exists):
            raise InputError(f"Copy '{self.path}' to every machine before resuming")
        if self.path is None or not exists:
            return
        header, tensors = storage.read(self.path, "checkpoint", FORMAT_VERSION, _CURE)
        try:
            if header["format_version"] == 1:
                header, tensors = _from_version_1(header, tensors)
            self._job = dict(header["job"])
            self.began_in_version_1 = bool(header["began_in_version_1"])
            for trial in header["trials"]:
                self.trials[key_of(trial["key"])] = _checked_scores(trial["scores"])
            for number, run in enumerate(header["runs"]):
                own = storage.under(f"{number}/", tensors)
                self.runs[key_of(run["key"])] = TrainState.restore(run, own)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self.damaged(error) from error

    def begin(self, job: dict[str, Any], device: torch.device) -> None:
        """Checks that any saved work is that of ``job``, and moves it to ``device``."""
        job = as_saved(job)
        check_identity(self.path, self._job, job, _CURE)
        self._job = job
        for key, state in self.runs.items():
            own = {k: self._own_part(t).to(device) for k, t in state.tensors().items()}
            self.runs[key] = TrainState.restore(state.facts(), own)

    def damaged(self, cause: Exception) -> InputError:
        return InputError(f"'{self.path}' is damaged ({cause}); {_CURE}")

    def save_if_due(self) -> None:
        if self.path is not None and self.cluster.any(self._timer.is_due()):
            with self._timer.saving():
                self._save(self.path)

    def _save(self, path: Path) -> None:
        tensors = {
            f"{number}/{name}": self._whole(tensor)
            for number, state in enumerate(self.runs.values())
            for name, tensor in state.tensors().items()
        }
        header = {
            "job": self._job,
            "began_in_version_1": self.began_in_version_1,
            "runs": [
                {"key": dict(k), **state.facts()} for k, state in self.runs.items()
            ],
            "trials": [{"key": dict(k), "scores": s} for k, s in self.trials.items()],
        }
        if self.cluster.rank == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
            model = path.with_name(FILE_NAME)  # A private one's work stays private.
            storage.write(path, "checkpoint", FORMAT_VERSION, header, tensors, model)

    def _whole(self, table: Tensor) -> Tensor:
        if self.cluster.size == 1:
            return table
        whole = self.cluster.all_columns(table, self._job["embedding_dim"])
        return whole.cpu() if self.cluster.rank == 0 else table

    def _own_part(self, table: Tensor) -> Tensor:
        if self.cluster.size == 1:
            return table
        return table[..., self.cluster.columns(self._job["embedding_dim"])].contiguous()


def key_of(settings: dict[str, Any]) -> Key:
    return frozenset(settings.items())


def _checked_scores(scores: dict[str, float] | None) -> dict[str, float] | None:
    if scores is not None and {type(value) for value in scores.values()} != {float}:
        raise ValueError("a trial's scores are not numbers")
    return scores


def _from_version_1(
    header: dict[str, Any], tensors: storage.Tensors
) -> tuple[dict[str, Any], storage.Tensors]:
    """There, keys were labels such as ``"Training gamma=0.0 fusion=sum"``."""

    def settings_in(label: str) -> dict[str, Any]:
        pairs = (word.split("=") for word in label.split() if "=" in word)
        found = {name: text if text.isalpha() else float(text) for name, text in pairs}
        return {k: v for k, v in found.items() if (k, v) != ("blend", 0)}

    stages = {"Refitting": "known", "Refitting on everything": "everything"}
    groups = {
        "weights": "weights/embedding.weight",
        "best_weights": "best_weights/embedding.weight",
        "means": "optimizer/embedding.weight/exp_avg",
        "squares": "optimizer/embedding.weight/exp_avg_sq",
    }
    runs, renamed = [], {}
    for number, (label, facts) in enumerate(header["runs"].items()):
        key = {"stage": stages.get(label, "search"), **settings_in(label)}
        runs.append(facts | {"key": key})
        for group, table in storage.under(f"{label}/", tensors).items():
            renamed[f"{number}/{groups[group]}"] = table
    trials = [{"key": settings_in(k), "scores": s} for k, s in header["scores"].items()]
    job = {name: value for name, value in header["job"].items() if name != "tune"}
    facts = {"job": job, "began_in_version_1": True, "runs": runs, "trials": trials}
    return facts, renamed

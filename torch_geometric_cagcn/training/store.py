"""A job's checkpoint: its training states and finished results, saved to resume."""

import json
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data.fingerprint import fingerprint
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.storage.container import Tensors
from torch_geometric_cagcn.storage.files import atomic_path
from torch_geometric_cagcn.training import migration
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.utils.modules import sub_state_dict

FORMAT_VERSION = 3
_JSON_KINDS = ("comparison", "study")  # They hold no tensors, so stay plain text.
_DATA = "data or split"
_SECONDS_BETWEEN_SAVES = 10.0

Key = frozenset[tuple[str, Any]]


def key_of(fields: dict[str, Any]) -> Key:
    """The key of a dictionary of strings, numbers, booleans and ``None``."""
    return frozenset(fields.items())


class RunStore:
    """A job's training states and finished results, each under a :func:`key_of`.

    A resumed job starts from the top, and skips the work that it finds here. In a
    cluster, rank 0 writes whole tables to one file, so any number of ranks can resume.

    Args:
        path: The file. Without one, the work is kept in memory only.
        resume: Whether to load the file, if it exists.
        kind: The kind of job. A file of another kind is refused.
        like: A file whose permissions a new one must not exceed.
        cure: The advice in the error for a file that is refused.

    Attributes:
        results: Each is a tensor, or a value that JSON can hold.
        migrated_settings: The settings of a job that an earlier release began. They
            stay in the file until the job ends.
        is_from_first_release: Whether release 0.1 began the job. Its ``"auto"`` split
            is ``"random"``, and its folds need ``keep_numbering``.
        is_before_profiles: Whether release 0.3 began it, which took all kinds of event
            for targets.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        resume: bool = False,
        *,
        kind: str = "checkpoint",
        cluster: Cluster = ONE_PROCESS,
        like: Path | None = None,
        cure: str | None = None,
    ) -> None:
        if resume and path is None:
            raise InputError(f"{argument('resume')} needs the path of a 'checkpoint'")
        self.path = None if path is None else Path(path)
        cure = cure or f"delete it, or start again without {argument('resume')}"
        self.kind, self.cluster, self.like, self.cure = kind, cluster, like, cure
        self.states: dict[Key, TrainState] = {}
        self.results: dict[Key, Any] = {}
        self.migrated_settings: dict[str, Any] = {}
        self.is_from_first_release = self.is_before_profiles = False
        self._job: dict[str, Any] = {}
        self._old_checksums: dict[str, int] | None = None
        self._next_save = time.monotonic()
        if resume and self.path is not None:
            self._load(self.path)

    @property
    def is_migrated(self) -> bool:
        return bool(self.migrated_settings)

    def begin(
        self,
        data: Sequence[Any],
        settings: dict[str, Any],
        device: torch.device | None = None,
    ) -> None:
        """Checks that any saved work is this job's, and moves its states to ``device``.

        ``data`` holds what :func:`fingerprint` takes. For a recommender's fit, it
        begins with the validation fold and the test fold, which may be ``None``.
        """
        if self.path is None:
            return
        job = json.loads(json.dumps(settings, default=float))  # Tuples become lists.
        job[_DATA] = fingerprint(*data)
        # A saved job lacks the settings that were added since.
        changed = [name for name, old in self._job.items() if job.get(name) != old]
        if self.is_before_profiles and self.kind == "checkpoint":
            changed = [name for name in changed if name not in migration.PRESET_CHANGES]
        if (
            self.is_before_profiles
            and _DATA in changed
            and migration.may_be_same_data(self.kind, self.states, data)
        ):
            changed.remove(_DATA)
        if self._old_checksums is not None and not migration.has_same_data(
            self.kind, self._old_checksums, self.migrated_settings, data
        ):
            changed.insert(0, _DATA)
        if changed:
            raise self._mismatch_error(changed)
        self._job, self._old_checksums = job, None
        for key, state in self.states.items():
            tensors = state.tensors().items()
            local = {name: self._local_columns(t).to(device) for name, t in tensors}
            self.states[key] = TrainState.restore(state.metadata(), local)

    def save_if_due(self) -> None:
        """Spaces saves out, so that they take a twentieth of the time at most."""
        is_due = time.monotonic() >= self._next_save
        if self.path is not None and self.cluster.any(is_due):
            self.save()

    def save(self) -> None:
        if self.path is None:
            return
        started = time.monotonic()
        states, results, tensors = [], [], {}
        for number, (key, state) in enumerate(self.states.items()):
            states.append({"key": dict(key), **state.metadata()})
            for name, tensor in state.tensors().items():
                tensors[f"{number}/{name}"] = self._gather_columns(tensor)
        for number, (key, value) in enumerate(self.results.items()):
            if isinstance(value, Tensor):
                tensors[f"results/{number}"], value = value, None
            results.append({"key": dict(key), "value": value})
        header = {
            "job": self._job,
            "states": states,
            "results": results,
            "migrated_settings": self.migrated_settings,
            "is_from_first_release": self.is_from_first_release,
            "is_before_profiles": self.is_before_profiles,
        }
        if self.cluster.rank == 0:
            self._write(self.path, header, tensors)
        ended = time.monotonic()
        self._next_save = ended + max(_SECONDS_BETWEEN_SAVES, 20 * (ended - started))

    def damaged(self, cause: Exception) -> InputError:
        return InputError(f"'{self.path}' is damaged ({cause}); {self.cure}")

    def _load(self, path: Path) -> None:
        exists = path.exists()
        if self.cluster.any(exists) and self.cluster.any(not exists):
            raise InputError(f"Copy '{path}' to every machine before resuming")
        if not exists:
            return
        header, tensors = self._read(path)
        try:
            if header["format_version"] < FORMAT_VERSION:
                header, tensors = migration.migrate(self.kind, header, tensors)
                self._old_checksums = header["checksums"]
            self._job = dict(header["job"])
            self.migrated_settings = dict(header["migrated_settings"])
            self.is_from_first_release = bool(header["is_from_first_release"])
            self.is_before_profiles = bool(header.get("is_before_profiles", True))
            for number, entry in enumerate(header["states"]):
                state = TrainState.restore(entry, sub_state_dict(f"{number}/", tensors))
                self.states[key_of(entry["key"])] = state
            for number, result in enumerate(header["results"]):
                value = tensors.get(f"results/{number}", result["value"])
                self.results[key_of(result["key"])] = value
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self.damaged(error) from error

    def _write(self, path: Path, header: dict[str, Any], tensors: Tensors) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.kind in _JSON_KINDS:
            with atomic_path(path, self.like) as scratch:
                scratch.write_text(
                    json.dumps(header | {"format_version": FORMAT_VERSION})
                )
        else:
            container.write(path, self.kind, FORMAT_VERSION, header, tensors, self.like)

    def _read(self, path: Path) -> tuple[dict[str, Any], Tensors]:
        if self.kind not in _JSON_KINDS:
            return container.read(path, self.kind, FORMAT_VERSION, self.cure)
        try:
            header = {"format_version": 1} | json.loads(path.read_bytes())
            is_newer = header["format_version"] > FORMAT_VERSION
        except (TypeError, ValueError):
            raise InputError(
                f"'{path}' is not a cagcn {self.kind}; {self.cure}"
            ) from None
        if is_newer:
            raise InputError(
                f"'{path}' is from a later release; upgrade torch_geometric_cagcn"
            )
        return header, {}

    def _mismatch_error(self, changed: list[str]) -> InputError:
        message = f"'{self.path}' is from a run with another {' and '.join(changed)}"
        if self.is_from_first_release and _DATA in changed:
            message += (
                " (release 0.1 began it, and cut baskets in two, which can no longer "
                "be done; its weights may have learned pairs that are now held out)"
            )
        return InputError(f"{message}; repeat that run's arguments, or {self.cure}")

    def _gather_columns(self, table: Tensor) -> Tensor:
        if self.cluster.size == 1:
            return table
        width = int(self.cluster.sum(torch.tensor(table.size(1))))
        whole = self.cluster.all_columns(table, width)
        return whole.cpu() if self.cluster.rank == 0 else table

    def _local_columns(self, table: Tensor) -> Tensor:
        if self.cluster.size == 1:
            return table
        return table[:, self.cluster.columns(table.size(1))].contiguous()

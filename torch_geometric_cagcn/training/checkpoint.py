"""What all checkpoints share, and the one from which :meth:`Trainer.fit` resumes."""

import json
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch import Tensor

from torch_geometric_cagcn import storage
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.training.settings import TrainSettings
from torch_geometric_cagcn.training.state import TrainState

_KIND, _VERSION = "trainer-checkpoint", 1
_CURE = "delete it, or train without 'resume'"
_SECONDS_BETWEEN_SAVES = 10.0


class SaveTimer:
    """Spaces saves out, so that they take a twentieth of the time at most."""

    def __init__(self) -> None:
        self._next_save = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() >= self._next_save

    @contextmanager
    def saving(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        ended = time.monotonic()
        self._next_save = ended + max(_SECONDS_BETWEEN_SAVES, 20 * (ended - started))


def as_saved(facts: dict[str, Any]) -> dict[str, Any]:
    """In the form that a JSON header gives back, such as lists for tuples."""
    return json.loads(json.dumps(facts, default=float))


def checksum(*tensors: Tensor) -> int:
    crc = 0
    for tensor in tensors:
        crc = zlib.crc32(tensor.cpu().contiguous().numpy().data, crc)
    return crc


def check_identity(
    path: Path | None, saved: dict[str, Any], current: dict[str, Any], cure: str
) -> None:
    """Refuses the checkpoint of another run. It may lack a later release's settings."""
    if changed := [name for name in saved if current.get(name) != saved[name]]:
        raise InputError(
            f"'{path}' is from a run with another {' and '.join(changed)}; "
            f"repeat that run's arguments, or {cure}"
        )


class TrainerCheckpoint:
    """Training runs by name, with the settings and the edges that they belong to."""

    def __init__(self, path: Path, settings: TrainSettings, edge_index: Tensor) -> None:
        self.path, self._timer = path, SaveTimer()
        self._identity = as_saved({"graph": checksum(edge_index), **asdict(settings)})

    def save(self, runs: dict[str, TrainState]) -> None:
        facts = {name: state.facts() for name, state in runs.items()}
        header = {"identity": self._identity, "runs": facts}
        with self._timer.saving():
            tensors = {
                f"{name}/{key}": tensor
                for name, state in runs.items()
                for key, tensor in state.tensors().items()
            }
            self.path.parent.mkdir(parents=True, exist_ok=True)
            storage.write(self.path, _KIND, _VERSION, header, tensors)

    def save_if_due(self, runs: dict[str, TrainState]) -> None:
        if self._timer.is_due():
            self.save(runs)

    def load(self) -> dict[str, TrainState]:
        """The saved runs; none if there is no file yet."""
        if not self.path.exists():
            return {}
        header, tensors = storage.read(self.path, _KIND, _VERSION, _CURE)
        try:
            identity = dict(header["identity"])
            runs = {
                name: TrainState.restore(facts, storage.under(f"{name}/", tensors))
                for name, facts in header["runs"].items()
            }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"'{self.path}' is damaged ({error}); {_CURE}") from error
        check_identity(self.path, identity, self._identity, _CURE)
        return runs

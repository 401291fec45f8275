"""The file from which :meth:`Trainer.fit` resumes."""

import json
import time
import zlib
from dataclasses import asdict
from pathlib import Path

from torch import Tensor

from torch_geometric_cagcn import storage
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.training.settings import TrainSettings
from torch_geometric_cagcn.training.state import TrainState

_KIND, _VERSION = "trainer-checkpoint", 1
_CURE = "delete it, or train without 'resume'"
_SECONDS_BETWEEN_SAVES = 10.0


class TrainerCheckpoint:
    """Training runs by name, with the settings and the edges that they belong to."""

    def __init__(self, path: Path, settings: TrainSettings, edge_index: Tensor) -> None:
        self.path, self._next_save = path, time.monotonic()
        crc = zlib.crc32(edge_index.cpu().contiguous().numpy().data)
        identity = {"graph": crc, **asdict(settings)}
        self._identity = json.loads(json.dumps(identity, default=float))

    def save(self, runs: dict[str, TrainState]) -> None:
        started = time.monotonic()
        facts = {name: state.facts() for name, state in runs.items()}
        tensors = {
            f"{name}/{key}": tensor.to("cpu", copy=True)  # Also unties shared weights.
            for name, state in runs.items()
            for key, tensor in state.tensors().items()
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = {"identity": self._identity, "runs": facts}
        storage.write(self.path, _KIND, _VERSION, header, tensors)
        ended = time.monotonic()
        self._next_save = ended + max(_SECONDS_BETWEEN_SAVES, 20 * (ended - started))

    def save_if_due(self, runs: dict[str, TrainState]) -> None:
        """Saves now and then, taking a twentieth of the time at most."""
        if time.monotonic() >= self._next_save:
            self.save(runs)

    def load(self) -> dict[str, TrainState]:
        """The saved runs; none if there is no file yet."""
        if not self.path.exists():
            return {}
        header, tensors = storage.read(self.path, _KIND, _VERSION, _CURE)
        try:
            identity = header["identity"].items()
            changed = [key for key, then in identity if self._identity.get(key) != then]
            runs = {
                name: TrainState.restore(facts, storage.under(f"{name}/", tensors))
                for name, facts in header["runs"].items()
            }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"'{self.path}' is damaged ({error}); {_CURE}") from error
        if changed:
            raise InputError(
                f"'{self.path}' is from a run with another {' and '.join(changed)}; "
                f"repeat that run's arguments, or {_CURE}"
            )
        return runs

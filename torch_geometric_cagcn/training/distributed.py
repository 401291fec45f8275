"""The same job on several processes, through ``torch.distributed``.

Propagation treats the columns of the embedding table independently, so each rank owns
some columns and their optimiser state. Ranks exchange only sums over columns: partial
scores. CIR and ranking are split by node. Every rank holds the whole graph.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.cluster import ProcessGroup
from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn import CAGCN
from torch_geometric_cagcn.nn.ranker import Ranker
from torch_geometric_cagcn.ops.sharing import Share, sharing
from torch_geometric_cagcn.training.fitter import Fitter
from torch_geometric_cagcn.training.job import Job
from torch_geometric_cagcn.training.journal import Journal
from torch_geometric_cagcn.training.memory import check_memory
from torch_geometric_cagcn.training.settings import Settings
from torch_geometric_cagcn.training.trained import Trained
from torch_geometric_cagcn.training.trainer import Trainer


@contextmanager
def joined(device: str) -> Iterator[tuple[str, int | None]]:
    """Joins the group that ``torchrun`` set up, if it did.

    Yields this process's device, and its rank or else ``None``.
    """
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE") == "1":
        yield device, None
        return
    uses_gpus = device.startswith("cuda") and torch.cuda.is_available()
    if uses_gpus:
        device = f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if uses_gpus else "gloo")
    try:
        yield device, dist.get_rank()
    finally:
        dist.destroy_process_group()


def job_type(is_distributed: bool) -> type[Job]:
    if is_distributed and not (dist.is_available() and dist.is_initialized()):
        raise InputError("'distributed' needs 'torch.distributed.init_process_group()'")
    return DistributedJob if is_distributed else Job


def _sum_over_ranks(tensor: Tensor) -> Tensor:
    dist.all_reduce(tensor)
    return tensor


def _own_columns(width: int) -> slice:
    rank, size = dist.get_rank(), dist.get_world_size()
    return slice(width * rank // size, width * (rank + 1) // size)


def _all_columns(own: Tensor, width: int) -> Tensor:
    whole = own.new_zeros(len(own), width)
    whole[:, _own_columns(width)] = own
    return _sum_over_ranks(whole)


class DistributedFitter(Fitter):
    def transform(self, settings: Settings) -> Callable[[HeteroData], HeteroData]:
        share = Share(dist.get_rank(), dist.get_world_size(), _sum_over_ranks)
        return sharing(share)(super().transform(settings))

    def trainer(self, model: CAGCN, settings: Settings) -> Trainer:
        return Trainer(
            model,
            settings,
            progress=self.progress,
            cluster=ProcessGroup(model.embedding.weight.device),
        )

    def width(self, settings: Settings) -> int:
        columns = _own_columns(settings.embedding_dim)
        return columns.stop - columns.start

    def whole(self, columns: Tensor, settings: Settings) -> Tensor:
        return _all_columns(columns, settings.embedding_dim)

    def recommend(
        self, ranker: Ranker, src_index: Tensor, k: int, progress: bool = False
    ) -> tuple[Tensor, Tensor]:
        own = slice(dist.get_rank(), None, dist.get_world_size())
        lists = []
        for part in super().recommend(ranker, src_index[own], k, progress):
            whole = part.new_zeros(len(src_index), k)
            whole[own] = part
            lists.append(_sum_over_ranks(whole))
        return lists[0], lists[1]


class DistributedJournal(Journal):
    """Rank 0 writes whole tables to one file, so any number of ranks can resume it."""

    def __init__(self, path: Path | None, job: dict[str, Any], device: torch.device):
        super().__init__(path, job)
        self._width, self._device = job["embedding_dim"], device

    def load(self, device: torch.device, shape: tuple[int, int]) -> None:
        found = float(self.path is not None and self.path.exists())
        if _sum_over_ranks(torch.tensor(found, device=device)) % dist.get_world_size():
            raise InputError(f"Copy '{self.path}' to every machine before resuming")
        super().load(device, shape)

    def agree(self, decision: bool) -> bool:
        return bool(_sum_over_ranks(torch.tensor(float(decision), device=self._device)))

    def _write(self, header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        if dist.get_rank() == 0:
            super()._write(header, tensors)

    def _to_disk(self, table: Tensor) -> Tensor:
        whole = _all_columns(table, self._width)
        return whole.cpu() if dist.get_rank() == 0 else table

    def _from_disk(self, table: Tensor) -> Tensor:
        return table[:, _own_columns(self._width)].contiguous()


class DistributedJob(Job):
    def best_so_far(self) -> Trained | None:
        """Interrupted ranks cannot meet again, so only the checkpoint is left."""
        return None

    def _fitter(self, data: HeteroData) -> Fitter:
        return DistributedFitter(self._on_device(data), self.journal, self.progress)

    def _journal(self, path: Path | None, identity: dict[str, Any]) -> Journal:
        return DistributedJournal(path, identity, self.device)

    def _check_size(self, data: HeteroData) -> None:
        ranks, width = dist.get_world_size(), self.settings.embedding_dim
        if width < ranks:
            raise InputError(
                f"{ranks} ranks cannot share {width} columns; raise --embedding-dim"
            )
        check_memory(data, self.settings, self.device, share=1 / ranks)

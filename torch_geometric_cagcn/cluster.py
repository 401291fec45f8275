"""The processes that share one job: this one alone, or the ranks of ``torchrun``.

Propagation treats the columns of the embedding table independently, so each rank owns
some columns and their optimiser state, and ranks exchange only what a batch needs. CIR
and ranking are split by node. Every rank holds the whole graph.
"""

import json
import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from torch_geometric_cagcn.errors import InputError

Pieces = TypeVar("Pieces")


class Cluster:
    """One process. A subclass sets ``rank`` and ``size``, and overrides :meth:`sum`
    and :meth:`exchange`.
    """

    rank, size = 0, 1

    def sum(self, tensor: Tensor) -> Tensor:
        """The sum of every rank's ``tensor``, which it may overwrite."""
        return tensor

    def exchange(self, parts: Tensor) -> Tensor:
        """Sends ``parts[r]`` to rank ``r``, and stacks what each rank sent here."""
        return parts

    def copy_from(self, rank: int, module: Module) -> None:
        """Gives ``module`` the weights that it has on ``rank``."""
        for tensor in module.state_dict().values():
            tensor.copy_(self.sum(tensor if self.rank == rank else tensor.zero_()))

    def train_once(self, module: Module, train: Callable[[], None]) -> None:
        """Trains a small network on one rank, since exchanging its gradients would
        cost more than computing them. The last rank does it, because rank 0 already
        has the results to write.
        """
        if self.rank == self.size - 1:
            train()
        self.copy_from(self.size - 1, module)

    def of_first(self, value: Any) -> Any:
        """Rank 0's ``value``, which must be small and JSON-serialisable."""
        return json.loads(self._all_texts(json.dumps(value))[0])

    def any(self, decision: bool) -> bool:
        """Whether any rank's ``decision`` is true, so that all ranks act the same."""
        return bool(self.sum(torch.tensor(float(decision))))

    def check_same(self, what: str, value: Any) -> None:
        """Raises an error on every rank, unless all of them give the same ``value``.

        ``value`` must be small and JSON-serialisable. For a dictionary, the error names
        the entries that differ.
        """
        if self.size == 1:
            return
        text = json.dumps(value, sort_keys=True, default=lambda number: number.item())
        first, *others = self._all_texts(text)
        for rank, other in enumerate(others, start=1):
            if other != first:
                difference = _difference(json.loads(first), json.loads(other))
                raise InputError(
                    f"Ranks 0 and {rank} were given different {what} ({difference}); "
                    "start every rank with the same files and arguments, since the "
                    "job shares out the work itself"
                )

    def share(self, pieces: Pieces) -> Pieces:
        """This rank's part of a sequence."""
        return pieces[self.rank :: self.size]  # type: ignore[index]

    def all_rows(self, own: Tensor, num_rows: int) -> Tensor:
        """The whole table, given this rank's :meth:`share` of its rows."""
        if self.size == 1:
            return own
        parts = own.new_empty(
            self.size, math.ceil(num_rows / self.size), *own.shape[1:]
        )
        parts[:, : len(own)] = own
        return self.exchange(parts).transpose(0, 1).flatten(0, 1)[:num_rows]

    def columns(self, width: int) -> slice:
        """The columns of a table that this rank owns."""
        start, stop = (width * rank // self.size for rank in (self.rank, self.rank + 1))
        return slice(start, stop)

    def all_columns(self, own: Tensor, width: int) -> Tensor:
        """The whole table, given this rank's :meth:`columns` of it."""
        if self.size == 1:
            return own
        whole = own.new_zeros(len(own), width)
        whole[:, self.columns(width)] = own
        return self.sum(whole)

    def _all_texts(self, text: str) -> list[str]:
        """Every rank's JSON ``text``, padded with spaces to one length."""
        lengths = torch.zeros(self.size, dtype=torch.long)
        lengths[self.rank] = len(text)
        longest = int(self.sum(lengths).max())
        own = torch.tensor([list(text.encode().ljust(longest))], dtype=torch.uint8)
        return [bytes(row).decode() for row in self.all_rows(own, self.size).tolist()]


def _difference(first: Any, other: Any) -> str:
    if not (isinstance(first, dict) and isinstance(other, dict)):
        return f"{first!r:.60} against {other!r:.60}"
    return ", ".join(
        f"{name}: {_difference(first.get(name), other.get(name))}"
        for name in first | other
        if first.get(name) != other.get(name)
    )


ONE_PROCESS = Cluster()

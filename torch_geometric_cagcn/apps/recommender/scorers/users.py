"""The users whom a model is asked about."""

from dataclasses import dataclass
from functools import cached_property

from torch import Tensor

from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.csr import Csr


@dataclass(frozen=True, eq=False)
class Users:
    """Their histories, and where the model keeps them.

    ``row`` is each one's position among the model's users, or -1 for a new user.
    ``is_stored`` marks those whose history is just what the model has of them.
    ``weight`` says how much each item of ``history`` counts; by default all count 1.
    """

    whole: Log  # With any dislikes.
    row: Tensor
    is_stored: Tensor
    weight: Tensor | None = None

    def __len__(self) -> int:
        return len(self.row)

    @property
    def log(self) -> Log:
        """The users' positive interactions."""
        return self.whole.liked

    def hidden(self, exclude_seen: bool) -> Csr | None:
        """What a list leaves out. A disliked item is never listed."""
        pairs = self.whole.seen if exclude_seen else self.whole.disliked
        if pairs is self.log.pairs:
            return self.history
        return None if pairs is None else pairs.to(self.row.device)

    @cached_property
    def history(self) -> Csr:
        """Each one's liked items, on the device of ``row``."""
        return self.log.pairs.to(self.row.device)

    def select(self, positions: Tensor) -> "Users":
        """The users at sorted ``positions``."""
        if len(positions) == len(self):
            return self
        log = self.whole.select(positions.cpu())
        return Users(log, self.row[positions], self.is_stored[positions])

    def weighted(self, per_item: Tensor) -> Tensor:
        """A value for each item of ``history``, times its weight."""
        return per_item if self.weight is None else per_item * self.weight

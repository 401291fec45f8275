"""What became of each candidate in a fold's future, as a ranker is to weigh it."""

import torch
from torch import Tensor

from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries

DISLIKE_WEIGHT = 2000.0  # A disliked candidate counts as so many that were passed over.
GRADE_POWER = 2  # The best likes count far more than the mild ones.


class CandidateLabels:
    def __init__(self, fold: Fold, repeats: bool) -> None:
        self._fold, self._targets = fold, fold.targets(repeats)
        grade = torch.from_numpy(fold.future.wanted.grades) ** GRADE_POWER
        grade = grade if repeats else grade[~fold.is_repeat]
        row = self._targets.row
        self._share = grade / row.bincount(grade)[row]

    def of(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """For a row of ``items`` for each user: each one's share of the user's targets,
        and its weight among the candidates.
        """
        targets, entries = self._targets.select(users)
        place, is_target = find_entries(targets.to(items.device), items)
        target = is_target.float()
        if len(entries):
            target *= self._share[entries].to(target)[place]
        weight = (items >= 0).float()
        if (disliked := self._fold.future.disliked) is not None:
            weight.masked_fill_(_holds(disliked, users, items), DISLIKE_WEIGHT)
        if (removed := self._fold.removed) is not None:
            weight.masked_fill_(_holds(removed, users, items) & ~is_target, 0)
        return target, weight


def _holds(pairs: Csr, users: Tensor, items: Tensor) -> Tensor:
    return find_entries(pairs.select(users)[0].to(items.device), items)[1]

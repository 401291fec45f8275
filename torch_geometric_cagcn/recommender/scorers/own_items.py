"""Scores for repeats: how often and how lately a user has had each of their items."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from torch_geometric_cagcn.recommender.scorers.base import Scorer, Weights
from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.data.log import Log
    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users


@dataclass(frozen=True, kw_only=True)
class OwnItemSettings:
    repeat_share: float = setting(
        0.0,
        "With repeats, the share of a user's own items in the first stage.",
        within="share",
        grid=(0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    )
    repeat_half_life: float | None = setting(
        None,
        "The half-life of a user's own counts, as a multiple of the rows' median age.",
        within="positive",
        grid=(None, *(2.0**power for power in range(2, -5, -1))),
    )
    repeat_rate_power: float = setting(
        0.0,
        "The power of an item's repeat rate in the score of a repeat.",
        grid=(0.0, 0.5, 1.0, 2.0),
    )


@dataclass(frozen=True, eq=False)
class OwnItemScorer(Scorer):
    boost: "Tensor"  # For each item.
    half_life: float | None  # In the unit of the times.

    name = "own_items"
    share_setting = "repeat_share"
    searched = ("repeat_half_life", "repeat_rate_power")
    ranks_seen = True

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        return cls.of(work.log, settings)

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        return cls.of(saved.log, settings)

    @classmethod
    def of(cls, log: "Log", settings: "Settings") -> Self:
        half_life = settings.repeat_half_life
        is_timed = half_life is not None and log.time is not None
        boost = log.repeat_rate.pow(settings.repeat_rate_power)
        return cls(boost, (half_life or 0) * log.time_scale if is_timed else None)

    def scores(self, users: "Users", out: "Tensor") -> "Tensor":
        history = users.history
        out.zero_()[history.row, history.col] = self._own_scores(users).to(out)
        return out

    def contributions(self, user: "Users", item: int) -> "Tensor":
        return self._own_scores(user) * (user.log.pairs.col == item)

    def _own_scores(self, users: "Users") -> "Tensor":
        log = users.log
        return log.decayed_count(self.half_life) * self.boost[log.pairs.col]

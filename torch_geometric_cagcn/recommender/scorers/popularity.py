"""The same scores for everyone: how many users each item has, or has had lately."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from torch_geometric_cagcn import ops
from torch_geometric_cagcn.recommender.scorers.base import Lists, Scorer, Weights
from torch_geometric_cagcn.training.settings import setting

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users


@dataclass(frozen=True, kw_only=True)
class PopularitySettings:
    trend_share: float = setting(
        0.0,
        "The share of what is popular now in the first stage.",
        within="share",
        grid=(0.0, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9),
    )
    half_life: float | None = setting(
        None,
        "The half-life of popularity, as a multiple of the rows' median age.",
        within="positive",
        grid=(None, *(2.0**power for power in range(2, -10, -1))),
    )


@dataclass(frozen=True, eq=False)
class PopularityScorer(Scorer):
    counts: "Tensor"

    name = "popularity"
    share_setting = "trend_share"
    can_shortlist = True

    @classmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        return cls(work.log.popularity(settings.half_life).to(work.device))

    @classmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        return cls(saved.log.popularity(settings.half_life).to(saved.device))

    def scores(self, users: "Users", out: "Tensor") -> "Tensor":
        return out.copy_(self.counts)

    def top_k(
        self, users: "Users", k: int, hidden: "ops.Csr | None", items: "Tensor | None"
    ) -> Lists:
        ones = self.counts.new_ones(len(users), 1)
        return ops.top_products(ones, self.counts[:, None], k, hidden, items)

    def scores_at(self, users: "Users", items: "Tensor") -> "Tensor":
        return self.counts[items]

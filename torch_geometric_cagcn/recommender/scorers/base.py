"""What a scorer is.

A scorer's file holds all that there is to know of it. These files reach torch through
``ops``, which loads on first use, so that ``--help`` can list their settings at once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from torch_geometric_cagcn import ops

if TYPE_CHECKING:
    from torch import Tensor

    from torch_geometric_cagcn.recommender.model_file import Saved
    from torch_geometric_cagcn.recommender.tuning.budget import Degrees
    from torch_geometric_cagcn.recommender.tuning.settings import Settings
    from torch_geometric_cagcn.recommender.tuning.workspace import Workspace
    from torch_geometric_cagcn.recommender.users import Users
    from torch_geometric_cagcn.training import Trainer
    from torch_geometric_cagcn.training.state import TrainState

Weights = dict[str, "Tensor"]
Lists = tuple["Tensor", "Tensor"]  # Items and their scores, padded with -1 and -inf.


@dataclass(frozen=True)
class Cost:
    """Estimates from the graph's degrees. A step is about a nanosecond on a laptop."""

    fit_steps: float = 0.0
    steps_per_user: float = 0.0
    memory: float = 0.0  # In bytes, at the peak.


class Scorer(ABC):
    """A fitted part of a model, which gives every item a score for some users."""

    name: ClassVar[str]
    # The setting with this scorer's part of what the scorers before it leave over.
    share_setting: ClassVar[str | None] = None
    # The settings that the search climbs on this scorer alone, in order.
    searched: ClassVar[tuple[str, ...]] = ()
    # A setting that costs no new fit, and is climbed again after each such move.
    refined: ClassVar[str | None] = None
    # Those of `searched` that are climbed once more beside the other scorers.
    searched_again: ClassVar[tuple[str, ...]] = ()
    # How to make a run that does not fit in memory smaller.
    memory_cure: ClassVar[str] = ""
    # Whether the scores are a sum over the history, and so follow `Users.weight`.
    is_weighted_sum: ClassVar[bool] = False
    # Whether the scores are meant for a user's own items.
    ranks_seen: ClassVar[bool] = False
    # Whether it has `top_k` and `scores_at`, where `num_neighbors` is set.
    can_shortlist: ClassVar[bool] = False
    # Whether it learns weights by gradient, and so has a `trainer`.
    is_trained: ClassVar[bool] = False

    @classmethod
    def trainer(
        cls, work: "Workspace", settings: "Settings"
    ) -> tuple["Trainer", "TrainState"]:
        """A trainer for a new run, and the state before its first step."""
        raise NotImplementedError

    @classmethod
    def training_graph(
        cls, work: "Workspace", settings: "Settings", trainer: "Trainer"
    ) -> Any:
        """What that trainer runs on."""
        return trainer.transform(work.data())

    @classmethod
    def carried(
        cls, weights: Weights, origin: tuple["Tensor", "Tensor"], size: tuple[int, int]
    ) -> Weights:
        """The weights for a larger graph; ``origin`` has the old nodes' places."""
        raise NotImplementedError

    def weights(self, work: "Workspace") -> Weights:
        """Those that it was fitted with, so that training can go on."""
        raise NotImplementedError

    @classmethod
    @abstractmethod
    def fit(cls, work: "Workspace", settings: "Settings", weights: Weights) -> Self:
        """``weights`` are those that :meth:`trainer` learned, if there is one."""

    @classmethod
    @abstractmethod
    def load(cls, saved: "Saved", settings: "Settings") -> Self:
        """From what :meth:`tensors` gave."""

    @abstractmethod
    def scores(self, users: "Users", out: "Tensor") -> "Tensor":
        """Fills ``out``, which has a row for each user and a column for each item."""

    def tensors(self) -> dict[str, "Tensor | None"]:
        """What is saved, under names that no other scorer uses."""
        return {}

    def top_k(
        self, users: "Users", k: int, hidden: "ops.Csr | None", items: "Tensor | None"
    ) -> Lists | None:
        """The lists, from a scorer that can rank without storing all its scores."""
        return None

    def scores_at(self, users: "Users", items: "Tensor") -> "Tensor":
        """The scores of a row of ``items`` for each user."""
        raise NotImplementedError

    def contributions(self, user: "Users", item: int) -> "Tensor | float":
        """What each item of one user's history adds to the score of ``item``."""
        return 0.0

    @classmethod
    def share(cls, settings: "Settings") -> float:
        return getattr(settings, cls.share_setting) if cls.share_setting else 1.0

    @classmethod
    def key(cls, settings: "Settings") -> dict[str, Any]:
        """The searchable settings that shape this scorer."""
        names = (*cls.searched, cls.refined)
        return {name: getattr(settings, name) for name in names if name}

    @classmethod
    def fit_key(cls, settings: "Settings") -> dict[str, Any]:
        """Those of :meth:`key` that call for a new fit."""
        return {k: v for k, v in cls.key(settings).items() if k != cls.refined}

    @classmethod
    def move(cls, settings: "Settings", name: str, value: Any) -> dict[str, Any]:
        """The changes by which the search tries a value; none if it is pointless."""
        return {name: value}

    @classmethod
    def cost(cls, degrees: "Degrees", settings: "Settings") -> Cost:
        return Cost(steps_per_user=degrees.num_items)

    @classmethod
    def within_budget(cls, degrees: "Degrees", settings: "Settings") -> "Settings":
        """Leaves out what the search was free to choose, but is too slow here."""
        return settings

"""All that can be set about a recommender."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch_geometric_cagcn.errors import InputError, check_choice, check_number
from torch_geometric_cagcn.recommender.scorers import SCORERS, Scorer, ScorerSettings
from torch_geometric_cagcn.training.settings import TrainSettings, setting


@dataclass(frozen=True, kw_only=True)
class Settings(ScorerSettings, TrainSettings):
    r"""A whole recommender: :class:`TrainSettings`, those of the scorers, and a few of
    its own. :obj:`cagcn train --help` describes each field under its flag, except:

    Args:
        tune (tuple): The names of the settings to choose on validation data.
        module_name (str or None): The name of the user's own module, if the
            recommender was given one.
    """

    rerank: bool = setting(
        False, "Whether a learned second stage orders the first stage's candidates."
    )
    num_candidates: int = setting(
        200, "How many items the second stage orders; 20 at least.", within="positive"
    )
    num_neighbors: int | None = setting(
        None,
        "Bounds a user's cost: paths lead from an item to this many items, and a "
        "candidate's CIR counts four times as many users of an item. 0 is no bound. By "
        "default there is one on large graphs.",
    )
    candidate_cir: str = setting(
        "terms",
        "What the second stage sees of a candidate's CIR.",
        within=("terms", "means", "none"),
    )
    repeats: bool = setting(
        False, "Whether a user's own items are candidates and targets."
    )
    recency: float | None = setting(
        None,
        "In the first stage, an item's weight halves with each this many later items.",
        within="positive",
        grid=(None, 2.0, 4.0, 8.0, 16.0, 64.0),
    )
    protocol: str = setting(
        "clean",
        "Under 'published', as in the paper, negatives avoid the test items and the "
        "best epoch is picked on the test data.",
        within=("clean", "published"),
    )
    search_seconds: float | None = setting(
        None,
        "Start no further trial after this long. The choice may then depend on the "
        "machine's speed.",
    )
    stop_epoch: int | None = setting(
        None, "End training here, and not where validation says.", within="positive"
    )
    tune: tuple[str, ...] = ()
    module_name: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "tune", tuple(self.tune))
        for name in self.tune:
            check_choice("tune", name, GRIDS)
        for gamma, fusion in ("gamma", "fusion"), ("path_gamma", "path_fusion"):
            if getattr(self, fusion) == "replace":
                check_number(gamma, getattr(self, gamma), positive=True)
        if self.num_neighbors and self.path_sharpen:
            raise InputError(
                "'path_sharpen' needs all paths, which 'num_neighbors' cuts short; "
                "set one of them to 0"
            )
        if self.rerank and self.protocol == "published":
            raise InputError(
                "The published protocol has no validation data for a second stage to "
                "learn from; leave out 'rerank'"
            )

    def shares(self) -> dict[type[Scorer], float]:
        """The scorers of the first stage, with their shares, which add up to 1."""
        found, rest = {}, 1.0
        for kind in SCORERS:
            if (share := rest * kind.share(self)) > 0:
                found[kind] = share
            rest *= 1 - kind.share(self)
        return found

    def possible_scorers(self) -> list[type[Scorer]]:
        """Those that have a share, or may get one from the search."""
        open_shares: dict[Any, Any] = {
            kind.share_setting: 0.5
            for kind in SCORERS
            if kind.share_setting in self.tune
        }
        return list(replace(self, **open_shares).shares())

    def alone(self, kind: type[Scorer]) -> Self:
        """With the whole share given to one scorer."""
        shares: dict[Any, Any] = {
            each.share_setting: float(each is kind)
            for each in SCORERS
            if each.share_setting
        }
        return replace(self, **shares)

    def with_shares_of(self, other: "Settings") -> Self:
        names = filter(None, (kind.share_setting for kind in SCORERS))
        return replace(self, **{name: getattr(other, name) for name in names})

    def trained_scorer(self) -> type[Scorer] | None:
        return next((kind for kind in self.shares() if kind.is_trained), None)

    def fixing(self, name: str, value: Any) -> Self:
        """With a setting taken out of the search, if it is in it, at this value."""
        if name not in self.tune:
            return self
        tune = tuple(each for each in self.tune if each != name)
        return replace(self, tune=tune, **{name: value})

    def key(self) -> dict[str, Any]:
        """The searchable settings that shape the first stage."""
        key: dict[str, Any] = {}
        for kind in self.shares():
            if kind.share_setting:
                key[kind.share_setting] = kind.share(self)
            key |= kind.key(self)
            if kind.is_weighted_sum and self.recency is not None:
                key["recency"] = self.recency
        return key


GRIDS: dict[str, tuple[Any, ...]] = {
    each.name: each.metadata["grid"]
    for each in fields(Settings)
    if each.metadata.get("grid")
}


def describe(key: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in key.items())

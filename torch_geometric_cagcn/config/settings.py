"""All that can be set about a recommender."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.scorers import (
    SCORERS,
    SHARE_SETTINGS,
    ScorerSettings,
)
from torch_geometric_cagcn.config.training import TrainSettings, setting
from torch_geometric_cagcn.errors import InputError, check_choice, check_number


@dataclass(frozen=True, kw_only=True)
class Settings(ScorerSettings, TrainSettings):
    r"""A whole recommender: :class:`TrainSettings`, those of the scorers, and a few of
    its own. The :doc:`table of settings </reference/settings>` has all fields but two.

    Args:
        tune (tuple): The names of the settings to choose on validation data.
        module_name (str or None): The name of the user's own module, if the
            recommender was given one.
    """

    cold_weight: float | None = setting(
        None,
        "With a catalogue, the second stage's factor on the odds of an item that "
        "nobody has had. By default, a split by time sets it from the demand for such "
        "items.",
        within="share",
    )
    rerank: bool = setting(
        False, "Whether a learned second stage orders the first stage's candidates."
    )
    num_candidates: int = setting(
        200, "How many items the second stage orders; 20 at least.", within="positive"
    )
    num_folds: int = setting(
        4, "The most folds, beside validation, from which the second stage learns."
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
        "In the first stage, the half-life of a user's item, counted in later items.",
        within="positive",
        grid=(None, 2.0, 4.0, 8.0, 16.0, 64.0),
    )
    strength: float | None = setting(
        None,
        "In the first stage, an item weighs its rating, amount or event to this power.",
        grid=(0.0, 0.5, 1.0),
    )
    protocol: str = setting(
        "clean",
        "Under 'published', as in the paper, negatives avoid the test items and the "
        "best epoch is picked on the test data.",
        within=("clean", "published"),
    )
    max_test_users: int = setting(
        0, "The most users on whom a held-out slice is scored and audited; 0 is all."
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
            check_choice("tune", name, [field.name for field in fields(self)])
        for gamma, fusion in ("gamma", "fusion"), ("path_gamma", "path_fusion"):
            if getattr(self, fusion) == "replace":
                check_number(gamma, getattr(self, gamma), positive=True)
        if self.num_neighbors and self.path_sharpen:
            raise InputError(
                f"{argument('path_sharpen')} needs all paths, which "
                f"{argument('num_neighbors')} cuts short; set one of them to 0"
            )
        if self.rerank and self.protocol == "published":
            raise InputError(
                "The published protocol has no validation data for a second stage to "
                f"learn from; leave out {argument('rerank')}"
            )
        if self.gate != "none":
            self._check_gate()

    def _check_gate(self) -> None:
        if self.protocol == "published" or not self.num_val:
            raise InputError(
                f"A {argument('gate')} is fitted on validation data; use the clean "
                f"protocol, with a {argument('num_val')} above 0"
            )
        if self.module_name or not self.num_layers:
            raise InputError(
                f"A {argument('gate')} weights the layers of the built-in embeddings, "
                "and this model has none; leave it out"
            )

    def config_of(self, scorer: str) -> Any:
        """The part of the settings that one scorer needs.

        :meta private:
        """
        if (config := SCORERS[scorer].config) is None:
            return None
        return config(**{f.name: getattr(self, f.name) for f in fields(config)})

    def shares(self) -> dict[str, float]:
        """The scorers of the first stage, with their shares, which add up to 1.

        :meta private:
        """
        shares, rest = {}, 1.0
        for scorer, name in SHARE_SETTINGS.items():
            share = getattr(self, name) or 0.0
            shares[scorer] = rest * share
            rest *= 1 - share
        shares["module" if self.module_name else "embeddings"] = rest
        return {scorer: share for scorer, share in shares.items() if share > 0}

    def possible_scorers(self) -> list[str]:
        """The scorers that have a share, or may get one from the search.

        :meta private:
        """
        open_shares: dict[str, Any] = {
            name: 0.5 for name in SHARE_SETTINGS.values() if name in self.tune
        }
        return list(replace(self, **open_shares).shares())

    def alone(self, scorer: str) -> Self:
        """A copy that gives the whole share to one scorer.

        :meta private:
        """
        shares: dict[str, Any] = dict.fromkeys(SHARE_SETTINGS.values(), 0.0)
        if scorer in SHARE_SETTINGS:
            shares[SHARE_SETTINGS[scorer]] = 1.0
        return replace(self, **shares)

    def freeze(self, name: str, value: Any) -> Self:
        """Fixes a searched setting at ``value``. One that is not searched is kept.

        :meta private:
        """
        if name not in self.tune:
            return self
        tune = tuple(each for each in self.tune if each != name)
        return replace(self, tune=tune, **{name: value})

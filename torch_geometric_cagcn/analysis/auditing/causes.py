"""Whether a gap between user groups lies in the metric, the data or the model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from torch_geometric_cagcn.analysis.auditing.intervals import (
    Z_95,
    Estimate,
    mean_estimate,
)
from torch_geometric_cagcn.analysis.auditing.verdict import (
    Gap,
    Verdict,
    halves_of,
    measure_gap,
)

Origin = Literal["metric", "data", "model", "no_gap", "cannot_tell"]

# A reference far worse than another says little about what the data allow.
_MIN_SHARE_OF_BEST_SKILL = 0.5


@dataclass(frozen=True)
class Reference:
    """A reference recommender beside one model. Gaps are as in :class:`Verdict`.

    Attributes:
        users (int): How many of the model's users it scored.
        light (float): Its filtered recall on the light half.
        heavy (float): The same on the heavy half.
        gap (Estimate): Its gap.
        difference (Estimate): The model's gap minus that, paired by user.
        lead (Estimate): Its filtered recall minus the most that the model's can be.
        is_informative (bool): Whether the cause rests on it. It must beat random lists
            clearly, and by at least half as much as the best reference does.
    """

    users: int
    light: float
    heavy: float
    gap: Estimate
    difference: Estimate
    lead: Estimate
    is_informative: bool


@dataclass(frozen=True)
class Cause:
    """Where the gap between light and heavy users comes from.

    Attributes:
        origin (str): ``"metric"`` if Recall or NDCG shows a gap that is gone without
            its bias; ``"data"`` if a reference shows most of the model's gap;
            ``"model"`` if the model's gap exceeds each reference's by more than the
            margin; ``"no_gap"``; or ``"cannot_tell"``.
        evidence (str, optional): The metric or the reference that decided it.
        references (dict[str, Reference]): ``"popularity"`` and ``"neighbourhood"``.
    """

    origin: Origin
    evidence: str | None
    references: dict[str, Reference]


def find_cause(
    verdict: Verdict, scores: pd.DataFrame, references: Mapping[str, pd.DataFrame]
) -> Cause:
    if verdict.interval is None:
        return Cause("cannot_tell", None, {})
    half = pd.Series(halves_of(scores).index, scores.index)
    own = measure_gap(scores, half.to_numpy())
    compared = _compare_references(own, scores, half, references)
    if verdict.outcome == "effect":
        return Cause(*_data_or_model(own.value, verdict.margin, compared), compared)
    return Cause(*_metric_or_no_gap(verdict, own), compared)


def _compare_references(
    own: Gap, scores: pd.DataFrame, half: pd.Series, tables: Mapping[str, pd.DataFrame]
) -> dict[str, Reference]:
    shared = {name: t[t.index.isin(scores.index)] for name, t in tables.items()}
    gaps = {
        name: measure_gap(table, half[table.index].to_numpy())
        for name, table in shared.items()
        if half[table.index].nunique() == 2
    }
    enough = _MIN_SHARE_OF_BEST_SKILL * max((g.skill for g in gaps.values()), default=0)
    references = {}
    for name, gap in gaps.items():
        error = np.linalg.norm(own.influence.sub(gap.influence, fill_value=0))
        lead = shared[name]["filtered_recall"] - scores["filtered_recall_upper"]
        references[name] = Reference(
            users=len(shared[name]),
            light=gap.means[0],
            heavy=gap.means[1],
            gap=Estimate(gap.value, gap.low, gap.high),
            difference=Estimate.around(
                own.value - gap.value, Z_95 * error + own.slack / 2
            ),
            lead=mean_estimate(lead.dropna().to_numpy()),
            is_informative=gap.beats_chance and gap.skill >= enough,
        )
    return references


def _data_or_model(
    gap: float, margin: float, references: Mapping[str, Reference]
) -> tuple[Origin, str | None]:
    # How far the model's gap goes beyond each reference's, in the model's direction.
    excess = {
        name: each.difference.scaled(np.sign(gap))
        for name, each in references.items()
        if each.is_informative
    }
    if not excess:
        return "cannot_tell", None
    closest = min(excess, key=lambda name: excess[name].high)
    if excess[closest].high <= max(margin, abs(gap) / 2):
        return "data", closest
    is_model = all(each.low > margin for each in excess.values())
    return "model" if is_model else "cannot_tell", closest


def _metric_or_no_gap(verdict: Verdict, own: Gap) -> tuple[Origin, str | None]:
    shown = {name: abs(verdict.parts[name]["gap"]) for name in ("recall", "ndcg")}
    metric = max(shown, key=shown.__getitem__)
    if verdict.outcome == "none":
        return (
            ("metric", metric) if shown[metric] > verdict.margin else ("no_gap", None)
        )
    may_be_none = own.low <= 0 <= own.high or abs(own.value) <= verdict.margin
    is_mostly_metric = max(-own.low, own.high) < shown[metric] / 2
    if verdict.gap is not None and may_be_none and is_mostly_metric:
        return "metric", metric
    return "cannot_tell", None

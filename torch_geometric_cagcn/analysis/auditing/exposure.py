"""Which items get the slots of the lists, against which items users went on to take."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from torch_geometric_cagcn.analysis.auditing.statistics import ratio_estimate

TIERS = ("tail", "middle", "head")
TAIL = 0
_TIER_STARTS = (0.8, 0.99)  # As shares of the items, from the least popular.


class Exposure(NamedTuple):
    """Two 0/1 matrices of scored users by items."""

    slots: sparse.csr_array  # The top k of the lists.
    demand: sparse.csr_array  # The test pairs.

    def shares(self, group: np.ndarray, count: int) -> pd.DataFrame:
        """Each group's share of both. The intervals are over users."""
        members = sparse.csr_array(
            (np.ones(len(group)), (np.arange(len(group)), group)), (len(group), count)
        )
        columns: dict[str, list[float]] = {}
        for name, pairs in (("list_share", self.slots), ("test_share", self.demand)):
            counts = (pairs @ members).toarray()
            totals = counts.sum(axis=1)
            found = [ratio_estimate(part, totals) for part in counts.T]
            columns[name] = [each.value for each in found]
            columns[f"{name}_ci_low"] = [max(each.low, 0) for each in found]
            columns[f"{name}_ci_high"] = [min(each.high, 1) for each in found]
        return pd.DataFrame(columns)


def tiers_of(popularity: np.ndarray) -> np.ndarray:
    """Each item's position in ``TIERS``. Equally popular items share a tier."""
    values, counts = np.unique(popularity, return_counts=True)
    below = np.cumsum(counts)[:-1] / len(popularity)
    if len(below) == 0:
        return np.full_like(popularity, TAIL)
    starts = [values[1 + np.abs(below - share).argmin()] for share in _TIER_STARTS]
    return np.searchsorted(starts, popularity, side="right")


def tier_breakdown(exposure: Exposure, popularity: np.ndarray) -> pd.DataFrame:
    tier = tiers_of(popularity)
    items = np.bincount(tier, minlength=len(TIERS))
    sizes = pd.DataFrame(
        {"tier": TIERS, "items": items, "item_share": items / len(tier)}
    )
    return sizes.join(exposure.shares(tier, len(TIERS)))[items > 0]


def coverage_and_gini(items: pd.DataFrame) -> pd.DataFrame:
    """Coverage and Gini, of the lists and of the test pairs, over all items."""
    slots, demand = items["listings"].to_numpy(), items["targets"].to_numpy()
    row = {
        "coverage": float((slots > 0).mean()),
        "gini": _gini(slots),
        "test_coverage": float((demand > 0).mean()),
        "test_gini": _gini(demand),
    }
    return pd.DataFrame([row])


def top_items(
    items: pd.DataFrame,
    num_users: int,
    ids: pd.Index | None,
    titles: pd.Series | None,
    count: int,
) -> pd.DataFrame:
    top = items[items["listings"] > 0].nlargest(count, "listings")
    names = top.index if ids is None else ids[top.index]
    title = "" if titles is None else titles.reindex(names.astype(str)).fillna("").array
    return pd.DataFrame(
        {
            "item": names,
            "title": title,
            "popularity": top["popularity"].to_numpy(),
            "listed_share": top["listings"].to_numpy() / num_users,
            "taken_share": top["targets"].to_numpy() / num_users,
        }
    )


def _gini(counts: np.ndarray) -> float:
    weight = 2 * np.arange(1, len(counts) + 1) - len(counts) - 1
    return float(weight @ np.sort(counts) / max(len(counts) * counts.sum(), 1))

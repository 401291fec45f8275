"""What ratings and kinds of event mean, where the profile leaves it open."""

from dataclasses import replace

import numpy as np

from torch_geometric_cagcn.data.guess.names import is_negative_event, says
from torch_geometric_cagcn.data.profile import (
    ALL_EVENTS,
    ReadingProfile,
    default_like_above,
)

_USUAL_TOPS = 5, 10, 100
_MAX_LEVELS = 21  # Half points from 0 to 10.
_ENOUGH_RATINGS = 30  # Fewer may lack a level by chance.


def looks_like_ratings(values: np.ndarray) -> bool:
    """For numbers without a telling name: whether they are stars or thumbs. Counts and
    weights are mostly small, or have few levels or very many.
    """
    levels, counts = _levels(values)
    if _are_thumbs(levels):
        return True
    is_on_scale = _on_scale(levels, counts) & (levels > 0)
    levels, counts = levels[is_on_scale], counts[is_on_scale]
    if not 3 < len(levels) <= _MAX_LEVELS or (levels % 0.5).any():
        return False
    is_mostly_high = 2 * counts[levels <= levels[-1] / 2].sum() <= counts.sum()
    return bool(4 <= levels[-1] <= 10 and is_mostly_high)


def guess_scale(ratings: np.ndarray, given: ReadingProfile) -> ReadingProfile:
    """Leaves ``like_above`` open if the values may as well be weights or counts."""
    levels, counts = _levels(ratings)
    unrated = given.unrated
    if unrated is None:  # A 0 is the lowest rating, unless it is the commonest value.
        is_usual = counts[levels == 0].sum() > counts[levels != 0].max(initial=0)
        is_lowest = _are_thumbs(levels) or _is_signed(levels[_on_scale(levels, counts)])
        unrated = (0,) if is_usual and not is_lowest else ()
    is_rated = ~np.isin(levels, unrated)
    levels, counts = levels[is_rated], counts[is_rated]
    if not len(levels):
        return replace(given, unrated=unrated, like_above=given.like_above or 0)
    is_on_scale = _on_scale(levels, counts)
    levels, counts = levels[is_on_scale], counts[is_on_scale]
    low, top = given.rating_range or (min(_short(levels[0]), 0), _short(levels[-1]))
    like_above = given.like_above
    if like_above is None:
        like_above = default_like_above(low, top)
        is_unclear = top > _USUAL_TOPS[-1] or _may_be_weights(levels, counts)
        is_unclear |= _is_named_as_amount(str(given.rating_column))
        if given.min_rating is not None:  # All that passes a filter is a like.
            least = given.min_rating
            like_above = min(like_above, least - 1e-5 * max(abs(least), 1))
        elif is_unclear and given.rating_range is None:
            return replace(given, unrated=given.unrated)
    return replace(
        given, rating_range=(low, top), like_above=like_above, unrated=unrated
    )


def guess_events(kinds: tuple[str, ...], given: ReadingProfile) -> ReadingProfile:
    """Purchases are the target, if there are any beside other kinds."""
    targets, negative, refunds = (
        given.target_events,
        given.negative_events,
        given.refund_events,
    )
    if negative is None:
        found = [k for k in kinds if is_negative_event(k)]
        negative = tuple(k for k in found if k not in (targets or ()))
        negative = tuple(dict.fromkeys(negative + (refunds or ())))
    if refunds is None:
        refunds = tuple(kind for kind in negative if says("refund", kind))
    if not targets:
        others = [kind for kind in kinds if kind not in negative]
        targets = tuple(kind for kind in others if says("purchase", kind))
        if targets:  # What was paid stays a purchase once it has been shipped.
            targets += tuple(kind for kind in others if says("order state", kind))
        if len(targets) in (0, len(others)) or given.ratings == "ignore":
            targets = (ALL_EVENTS,)
    scope = given.refund_scope
    if scope is None:
        is_status = says("status", str(given.event_column))
        scope = "order" if is_status and given.order_column else "item"
    return replace(
        given,
        target_events=targets,
        negative_events=negative,
        refund_events=refunds,
        refund_scope=scope,
    )


def _may_be_weights(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Three levels or two, as for a view, a cart and a purchase. They are stars if they
    end in 4 and 5, and the lowest is not the commonest.
    """
    if len(levels) > 3 or counts.sum() < _ENOUGH_RATINGS or _are_thumbs(levels):
        return False
    are_stars = levels[-2:].tolist() == [4, 5] and counts.argmax() > 0
    return bool(0 <= levels[0] <= levels[-1] / 2 and len(levels) > 1 and not are_stars)


def _is_named_as_amount(name: str) -> bool:
    return not says("rating", name) and (says("quantity", name) or says("amount", name))


def _levels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.unique(values[~np.isnan(values)], return_counts=True)


def _short(level: np.float32) -> float:
    """As it was written: 3.1, and not 3.0999999."""
    return float(str(level))


def _are_thumbs(levels: np.ndarray) -> bool:
    return len(levels) > 1 and bool(np.isin(levels, (-1, 0, 1)).all())


def _is_signed(levels: np.ndarray) -> bool:
    return bool(len(levels) and levels[0] < 0)


def _on_scale(levels: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Marks all levels but codes such as -99, and rare slips above the top."""
    is_kept = np.ones(len(levels), bool)
    positive = levels[levels >= 0]
    if not len(positive):
        return is_kept
    # A code lies as far above the scale as that is wide.
    is_leap = np.diff(positive)[1:] >= positive[1:-1] - positive[0]
    is_leap &= (positive[2:] > _USUAL_TOPS[0]) & ~np.isin(positive[2:], _USUAL_TOPS)
    is_leap &= np.arange(len(positive) - 2, 0, -1) <= 2  # There are two at most.
    if is_leap.any():
        is_kept &= levels < positive[2 + is_leap.argmax()]
    high = levels[counts.cumsum().searchsorted(0.99 * counts[is_kept].sum())]
    is_kept &= levels <= next((top for top in _USUAL_TOPS if top >= high), np.inf)
    # A scale that has negative ratings reaches about as far down as up.
    top = max(levels[is_kept][-1], 1)
    is_kept &= levels >= -1.5 * top
    return is_kept & ((levels >= 0) | (levels[is_kept][0] <= -top / 2))

"""Short histories from a fold's future, each with what came next."""

import numpy as np

from torch_geometric_cagcn.apps.recommender.model import MAX_SESSION
from torch_geometric_cagcn.data.feedback import Feedback
from torch_geometric_cagcn.data.fold import Fold
from torch_geometric_cagcn.data.log import Log

_LENGTHS = 1, 1, 2, 2, 3, 4, 6, MAX_SESSION


def cut_sessions(fold: Fold, count: int, seed: int) -> Fold:
    """A fold of up to ``count`` new users.

    A history is a few of a user's consecutive likes, which the first stage has not
    seen. Its target is their next like, with the rest of its basket.
    """
    past, future, rng = fold.past, fold.future.liked, np.random.default_rng(seed)
    user, item = future.edge_index.numpy()
    time = future.first_time.numpy()
    order = np.lexsort((rng.random(len(user)), time, user))
    order = order[item[order] < past.size[1]]
    user, item, time = user[order], item[order], time[order]
    first = user.searchsorted(user)
    is_start = (np.diff(user, prepend=-1) != 0) | (np.diff(time, prepend=0) != 0)
    basket = is_start.cumsum()

    # Each user weighs the root of their likes, so that the heaviest do not dominate.
    weight = (user.searchsorted(user, "right") - first) ** -0.5
    cuts = np.flatnonzero(np.arange(len(user)) > first)
    cuts = cuts[(rng.exponential(size=len(cuts)) / weight[cuts]).argsort()[:count]]
    starts = np.maximum(cuts - rng.choice(_LENGTHS, len(cuts)), first[cuts])
    size = len(cuts), past.size[1]

    owner, rows = _ranges(starts, cuts)
    # As a list that is passed to `recommend`.
    served = past.times_for(len(rows), None), Feedback.blank(past.meaning, len(rows))
    histories = Log.of(owner, item[rows], size, *served)
    owner, rows = _ranges(cuts, basket.searchsorted(basket[cuts], "right"))
    return Fold(histories, Log.of(owner, item[rows], size))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The number of each range, beside each of its values."""
    sizes = stops - starts
    owner = np.arange(len(sizes)).repeat(sizes)
    return owner, np.arange(len(owner)) + (stops - sizes.cumsum())[owner]

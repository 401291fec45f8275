"""A ranker from the tensors of a file."""

from collections.abc import Sequence

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.data.saved_state import SavedState


def saved_ranker(
    state: SavedState,
    feature_names: Sequence[str],
    context_names: Sequence[str],
    hidden: Sequence[int],
) -> Ranker:
    first, second = hidden
    members = len(state.floats("second_weight", None, first, second))
    if not members:
        raise ValueError("its ranker has no network")
    ranker = Ranker(feature_names, context_names, members, (first, second))
    state.load_into(ranker)
    return ranker

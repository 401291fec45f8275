"""Guards against node features that were computed from the edges, as node2vec's are.

Such features give away every training edge, but no missing one, so a model that trusts
them does worse than one without. No edge can be hidden from them, but they have two
signs:

- They single out the edges that no path explains. True features also point at pairs
  that are merely alike, or whose link is missing.
- They rank true edges far above the non-edges that paths find likeliest. Very good
  true features do that too, so this proves nothing.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.candidates import candidate_pairs
from torch_geometric_cagcn.apps.links.model import LinkModel
from torch_geometric_cagcn.apps.links.network import Examples, PairNetwork
from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.metrics import link_metrics

_NUM_PAIRS, _MIN_PAIRS = 600, 100
_UNEXPLAINED_SHARE, _NUM_CANDIDATES = 0.25, 20
_DOUBTFUL, _SURE = 0.8, 0.9  # Shares of the unexplained edges that are singled out.
_MAX_AUC_GAP = 0.02
_CURE = "To trust it anyway, name 'content' among the 'groups'"


def guarded(
    model: LinkModel, pairs: Examples, fit_without_content: Callable[[], PairNetwork]
) -> LinkModel:
    """Leaves the content out if it leaks. In doubt, it may raise a pair's score, but
    not lower it: that keeps most of a true gain, and avoids most of the harm.
    """
    if min(pairs.edges.size(1), pairs.non_edges.size(1)) < _MIN_PAIRS:
        return model
    sample = pairs.edges[:, :_NUM_PAIRS]
    edges, non_edges = (
        model.inputs(sample),
        model.inputs(pairs.non_edges[:, :_NUM_PAIRS]),
    )
    walk = model.features.names.index("far_meeting")
    walks, unexplained = edges[:, walk].topk(
        int(_UNEXPLAINED_SHARE * len(edges)), largest=False
    )
    sources, row = sample[0, unexplained].unique(return_inverse=True)
    found = candidate_pairs(model.features, sources, _NUM_CANDIDATES)
    candidates = model.inputs(torch.stack([sources[found.row], found.col.long()]))

    rivals = model.network(candidates).where(
        candidates[:, walk] <= walks.max(), -torch.inf
    )
    best = rivals.new_full((len(sources),), -torch.inf).scatter_reduce_(
        0, found.row, rivals, "amax"
    )
    singled_out = (model.network(edges[unexplained]) > best[row]).float().mean()

    def error(score: Callable[[Tensor], Tensor], x: Tensor) -> float:
        return 1 - link_metrics(score(x), score(non_edges))["auc"] if len(x) else 0.0

    likeliest = candidates[candidates[:, walk] >= edges[:, walk].median()]
    own_error = error(model.network, edges)
    if (
        singled_out < _DOUBTFUL
        and error(model.network, likeliest) < own_error + _MAX_AUC_GAP
    ):
        return model
    plain = fit_without_content()
    columns = model.network.columns_of(plain)
    if own_error >= error(lambda x: plain(x[:, columns]), edges) / 2:
        return model  # A leak would seem to help more.
    if singled_out >= _SURE:
        warn(
            f"'x' is left out, since it gives away the edges that it was computed "
            f"from. {_CURE}"
        )
        return replace(
            model, features=model.features.without_groups("content"), network=plain
        )
    warn(
        "'x' fits the edges so well that it may have been computed from them, so it "
        f"can raise a pair's score but not lower it. {_CURE}"
    )
    return replace(model, floor=plain)

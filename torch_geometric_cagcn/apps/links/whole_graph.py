"""Models of the whole graph, whose scores can join the features.

Each has ``of`` to fit it, ``on`` to apply it to other edges, ``features`` for some
pairs, and ``top`` for candidates. Unlike the features, none can leave one edge out.
"""

from torch_geometric_cagcn.apps.links import ridge
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.gated_paths import GatedPaths
from torch_geometric_cagcn.apps.links.ridge import Ridge
from torch_geometric_cagcn.utils.link_graph import LinkGraph

WholeGraphModel = Embeddings | Ridge | GatedPaths

_MIN_EDGES, _MAX_NODES = 20_000, 100_000
_MIN_MEAN_DEGREE = 20


def worth_trying(edges: LinkGraph) -> list[type[WholeGraphModel]]:
    possible, count = edges.possible, len(edges.keys)
    if count < _MIN_EDGES or possible.num_nodes > _MAX_NODES or edges.time is not None:
        return []
    is_dense = 2 * count >= _MIN_MEAN_DEGREE * possible.num_nodes
    node_type = possible.node_type[possible.pairs(edges.keys)]
    has_two_sides = (node_type[0] != node_type[1]).sum() >= max(_MIN_EDGES, 0.9 * count)
    suits = {
        Embeddings: is_dense,
        Ridge: is_dense and possible.num_nodes <= ridge.MAX_NODES,
        GatedPaths: bool(has_two_sides) and not possible.batch.any(),
    }
    return [kind for kind, is_suited in suits.items() if is_suited]

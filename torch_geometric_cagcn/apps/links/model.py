"""A fitted link predictor: its scores, and its top links."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.candidates import candidate_pairs
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.apps.links.whole_graph import WholeGraphModel
from torch_geometric_cagcn.apps.neighbors.nearest_rows import ranks_in_rows
from torch_geometric_cagcn.ops.spmm import Matrix
from torch_geometric_cagcn.progress import progress_bar

MIN_CANDIDATES = 100
_PAIRS_PER_BLOCK = 2**19


@dataclass(frozen=True, eq=False)
class LinkModel:
    features: LinkFeatures
    network: PairNetwork
    graph_model: WholeGraphModel | None = None
    # It sees no content, and no score is below its own.
    floor: PairNetwork | None = None

    def inputs(self, pairs: Tensor) -> Tensor:
        x = self.features(pairs)
        if self.graph_model is None:
            return x
        return torch.cat([x, self.graph_model.features(pairs)], dim=1)

    def scores(self, pairs: Tensor, progress: bool = False) -> Tensor:
        """Pairs with the same key are scored once, so their scores are equal."""
        possible = self.features.possible
        keys, position = possible.keys(pairs).unique(return_inverse=True)
        out = torch.empty(len(keys), dtype=torch.float32)
        with progress_bar("Scoring", len(keys), progress, unit="pair") as bar:
            for start in range(0, len(keys), _PAIRS_PER_BLOCK):
                rows = slice(start, start + _PAIRS_PER_BLOCK)
                x = self.inputs(possible.pairs(keys[rows]))
                out[rows] = self.network(x)
                if self.floor is not None:
                    out[rows].clamp_(
                        min=self.floor(x[:, self.network.columns_of(self.floor)])
                    )
                bar.update(len(x))
        return out[position]

    def top_k(self, index: Tensor, k: int, progress: bool) -> tuple[Tensor, Tensor]:
        """The best candidates of each node, and their scores."""
        sources, position = index.unique(return_inverse=True)
        nodes = torch.full((len(sources), k), -1)
        scores = torch.full(nodes.shape, -torch.inf, dtype=torch.float32)
        count = min(max(MIN_CANDIDATES, 3 * k // 2), self.features.possible.num_nodes)
        size = max(_PAIRS_PER_BLOCK // count, 1)
        with progress_bar("Top links", len(sources), progress, unit="node") as bar:
            for start in range(0, len(sources), size):
                batch = sources[start : start + size]
                found = candidate_pairs(
                    self.features, batch, count, k, self.graph_model
                )
                row, node = found.row, found.col.long()
                score = self.scores(torch.stack([batch[row], node]))
                rank = ranks_in_rows(Matrix(found, score))
                is_top = rank < k
                place = start + row[is_top], rank[is_top]
                nodes[place], scores[place] = node[is_top], score[is_top]
                bar.update(len(batch))
        return nodes[position], scores[position]

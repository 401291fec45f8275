"""A fitted link predictor, in positions."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_geometric_cagcn.apps.links.candidates import filled_with_popular, near_pairs
from torch_geometric_cagcn.apps.links.embeddings import Embeddings
from torch_geometric_cagcn.apps.links.features import LinkFeatures
from torch_geometric_cagcn.apps.links.network import PairNetwork
from torch_geometric_cagcn.ops.csr import pointers
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.utils.undirected import pair_keys, pairs_of_keys

_MIN_CANDIDATES = 100
_PAIRS_PER_BLOCK = 2**19


@dataclass(frozen=True, eq=False)
class LinkModel:
    features: LinkFeatures
    network: PairNetwork
    embeddings: Embeddings | None = None

    @property
    def num_nodes(self) -> int:
        return self.features.graph.num_rows

    def scores(self, pairs: Tensor, progress: bool = False) -> Tensor:
        """A pair and its reverse go through the network as one row."""
        keys, position = pair_keys(pairs, self.num_nodes).unique(return_inverse=True)
        out = torch.empty(len(keys), dtype=torch.float32)
        with progress_bar("Scoring", len(keys), progress, unit="pair") as bar:
            for start in range(0, len(keys), _PAIRS_PER_BLOCK):
                rows = slice(start, start + _PAIRS_PER_BLOCK)
                block = pairs_of_keys(keys[rows], self.num_nodes)
                x = self.features(block)
                if self.embeddings is not None:
                    x = torch.cat([x, self.embeddings.features(block)], dim=1)
                out[rows] = self.network(x)
                bar.update(len(x))
        return out[position]

    def top_k(self, sources: Tensor, k: int, progress: bool) -> tuple[Tensor, Tensor]:
        nodes = torch.full((len(sources), k), -1)
        scores = torch.full(nodes.shape, -torch.inf, dtype=torch.float32)
        count = min(max(_MIN_CANDIDATES, 3 * k // 2), self.num_nodes)
        size = max(_PAIRS_PER_BLOCK // count, 1)
        with progress_bar("Top links", len(sources), progress, unit="node") as bar:
            for start in range(0, len(sources), size):
                some = sources[start : start + size]
                pairs = near_pairs(self.features, some, count, self.embeddings)
                row, node = filled_with_popular(pairs, self.features.graph, some, k)
                score = self.scores(torch.stack([some[row], node]))
                # By row, and within a row by descending score. The rows already rise.
                order = score.argsort(descending=True, stable=True)
                order = order[row[order].argsort(stable=True)]
                place = torch.arange(len(row)) - pointers(row.bincount())[row]
                is_listed = place < k
                cells = start + row[is_listed], place[is_listed]
                nodes[cells] = node[order[is_listed]]
                scores[cells] = score[order[is_listed]]
                bar.update(len(some))
        return nodes, scores

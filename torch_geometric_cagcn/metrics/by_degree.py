"""Ranking metrics by degree, with the methods of PyG's ``LinkPred`` metrics."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch_geometric.metrics import link_pred

from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.metrics.chance import METRICS, chance_level, check_cutoff
from torch_geometric_cagcn.metrics.ranking import (
    checked_positions,
    first_hits,
    per_user_metrics,
)
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.ops.csr import check_edge_index, check_index

# A collection takes only subclasses of this one, which older releases of PyG lack.
_Base: Any = getattr(link_pred, "_LinkPredMetric", torch.nn.Module)
_NAMES = (*METRICS, *(f"chance_{name}" for name in METRICS))


class LinkPredByDegree(_Base):
    r"""The metrics of :func:`ranking_metrics` and their chance levels, over all source
    nodes and by groups of degree, accumulated batch by batch.

    A :class:`~torch_geometric.metrics.LinkPredMetricCollection` cannot pass
    :obj:`src_index`, so inside one the batches must hold the nodes in order.

    Args:
        k (int): The cut-off.
        degree (torch.Tensor): Each source node's number of training edges.
        num_dst_nodes (int): The number of target nodes.
        groups (list[int], optional): The degrees at which the groups start.
            (default: 0 and the powers of 2)
        exclude_seen (bool, optional): Whether the lists leave out a node's own
            neighbours. Chance levels then have :obj:`num_dst_nodes - degree`
            candidates, and otherwise all. (default: :obj:`True`)
    """

    higher_is_better = True

    def __init__(
        self,
        k: int,
        degree: Tensor,
        num_dst_nodes: int,
        groups: Sequence[int] | None = None,
        exclude_seen: bool = True,
    ) -> None:
        check_cutoff(k)
        check_integer("num_dst_nodes", num_dst_nodes)
        super().__init__(*([] if _Base is torch.nn.Module else [k]))
        degree = torch.as_tensor(degree).detach().cpu()
        if (
            degree.dim() != 1
            or not len(degree)
            or not ((degree >= 0) & (degree % 1 == 0)).all()
        ):
            raise InputError(
                "'degree' must be a vector with each source node's number of edges"
            )
        self.k, self.num_dst_nodes = k, int(num_dst_nodes)
        self.exclude_seen, self.degree = exclude_seen, degree.long()
        if groups is None:
            groups = [2**power for power in range(int(degree.max()).bit_length())]
        for start in groups:
            check_integer("groups", start, minimum=0)
        self.starts = torch.tensor(sorted({0, *groups}), device="cpu")
        self.reset()

    @on_host()
    def update(
        self,
        pred_index_mat: Tensor,
        edge_label_index: Tensor | tuple[Tensor, Tensor],
        src_index: Tensor | None = None,
    ) -> None:
        r"""Adds a batch. Nodes without a true pair are skipped.

        Args:
            pred_index_mat (torch.Tensor): The best target nodes of each source node in
                the batch, best first, and padded with :obj:`-1`.
            edge_label_index (torch.Tensor): The true pairs. As in PyG, a source node
                is given by its row of :obj:`pred_index_mat`.
            src_index (torch.Tensor, optional): The source node of each row. (default:
                the nodes after those of the earlier batches)
        """
        lists = checked_positions("pred_index_mat", pred_index_mat, dims=2)[:, : self.k]
        check_index("pred_index_mat", lists, self.num_dst_nodes, padded=True)
        pairs = torch.stack(tuple(edge_label_index)).cpu()
        check_edge_index(pairs, (len(lists), self.num_dst_nodes), "edge_label_index")
        degree = self.degree[self._nodes(len(lists), src_index)]

        keys = (pairs[0].long() * self.num_dst_nodes + pairs[1]).unique()
        num_true = (keys // self.num_dst_nodes).bincount(minlength=len(lists)).double()
        first_keys = torch.arange(len(lists))[:, None] * self.num_dst_nodes
        hits = first_hits(keys, first_keys + lists, lists >= 0)
        values = per_user_metrics(*hits, num_true, [self.k])

        is_scored = num_true > 0
        num_true, degree = num_true[is_scored], degree[is_scored]
        candidates = self.num_dst_nodes - degree * self.exclude_seen
        if (num_true > candidates).any():
            raise InputError(
                "A node has more true pairs than 'num_dst_nodes' less its 'degree'; if "
                "its training edges are candidates too, pass 'exclude_seen=False'"
            )
        columns = [values[f"{name}@{self.k}"][is_scored] for name in METRICS]
        columns += [
            chance_level(name, num_true, candidates, self.k) for name in METRICS
        ]
        group = torch.bucketize(degree, self.starts, right=True) - 1
        self._sums.index_add_(0, group, torch.stack(columns, dim=1))
        self._counts += group.bincount(minlength=len(self.starts))
        self._num_rows += len(lists)

    def compute(self) -> dict[str, Any]:
        r"""The means so far, under keys such as :obj:`"recall@20"` and
        :obj:`"chance_recall@20"`, and the number of :obj:`"users"` behind them.

        :obj:`"by_degree"` has the same for each group that has any, under keys such as
        :obj:`"4-7"`.
        """
        starts = self.starts.tolist()
        labels = [f"{a}-{b - 1}" if b > a + 1 else str(a) for a, b in pairwise(starts)]
        groups = zip([*labels, f"{starts[-1]}+"], self._sums, self._counts, strict=True)
        by_degree = {label: self._means(sums, n) for label, sums, n in groups if n}
        overall = self._means(self._sums.sum(0), self._counts.sum())
        return overall | {"by_degree": by_degree}

    def reset(self) -> None:
        """Forgets all batches."""
        if (
            getattr(link_pred, "WITH_TORCHMETRICS", False)
            and _Base is not torch.nn.Module
        ):
            super().reset()
        self._counts, self._num_rows = torch.zeros_like(self.starts), 0
        self._sums = self._counts.new_zeros(len(self.starts), len(_NAMES)).double()

    def _nodes(self, count: int, src_index: Tensor | None) -> Tensor:
        if src_index is None:
            if self._num_rows + count > len(self.degree):
                raise InputError(
                    f"Got more lists than the {len(self.degree)} nodes of 'degree'; "
                    "call 'reset' after each pass, or pass 'src_index'"
                )
            return torch.arange(self._num_rows, self._num_rows + count)
        if torch.as_tensor(src_index).is_floating_point():
            raise InputError(
                "'src_index' must hold node numbers. A collection passes its "
                "'edge_label_weight' in that place, so keep this metric out of one "
                "that has weighted metrics"
            )
        nodes = checked_positions("src_index", src_index, dims=1)
        check_index("src_index", nodes, len(self.degree))
        if len(nodes) != count:
            raise InputError(
                f"Got {count} lists for the {len(nodes)} nodes of 'src_index'"
            )
        return nodes

    def _means(self, sums: Tensor, count: Tensor) -> dict[str, Any]:
        means = (sums / count.clamp(min=1)).to(torch.get_default_dtype())
        names = [f"{name}@{self.k}" for name in _NAMES]
        return {"users": count.clone(), **dict(zip(names, means, strict=True))}

    def __repr__(self) -> str:
        return f"{self.__class__.__name__}(k={self.k})"

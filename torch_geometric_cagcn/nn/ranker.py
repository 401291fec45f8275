from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.errors import check_integer
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.mirror import edges_of
from torch_geometric_cagcn.ops.modules import in_mode
from torch_geometric_cagcn.ops.paths import Paths
from torch_geometric_cagcn.ops.topk import (
    row_blocks,
    top_products,
    top_scores,
)
from torch_geometric_cagcn.relations import interaction_type


class Users(NamedTuple):
    """Some users, known or new: their items, and their embeddings if there are any."""

    history: Csr
    embedding: Tensor | None

    def select(self, rows: Tensor) -> "Users":
        embedding = None if self.embedding is None else self.embedding[rows]
        return Users(self.history.select(rows)[0], embedding)


@dataclass(frozen=True, eq=False)
class Ranker:
    """Ranks by the inner products of embeddings, or else by paths."""

    users: Users
    item_embedding: Tensor | None = None
    paths: Paths | None = None

    @torch.no_grad()
    def recommend(
        self,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
    ) -> tuple[Tensor, Tensor]:
        """As :meth:`CAGCN.recommend`."""
        check_integer("k", k)
        users, items = self.users, None
        num_items, device = users.history.num_cols, users.history.col.device
        if src_index is not None:
            users = users.select(
                _index("src_index", src_index, users.history.num_rows, device)
            )
        if dst_index is not None:
            items = _index("dst_index", dst_index, num_items, device).unique()

        if self.paths is None:
            assert users.embedding is not None and self.item_embedding is not None
            hidden = users.history if exclude_seen else None
            return top_products(users.embedding, self.item_embedding, k, hidden, items)
        blocks, lists = row_blocks(users.history.num_rows, num_items, device), []
        scratch = self.paths.to_items.value.new_empty(len(blocks[0]), num_items)
        for rows in blocks:
            history = users.history.select(rows)[0]
            scores = self.paths.from_items(history, scratch[: len(rows)])
            lists.append(
                top_scores(scores, k, history if exclude_seen else None, items)
            )
        best_items, best_scores = zip(*lists, strict=True)
        return torch.cat(best_items), torch.cat(best_scores)


def _index(name: str, index: Tensor, size: int, device: torch.device) -> Tensor:
    index = torch.as_tensor(index, device=device).reshape(-1)
    if len(index):
        check_index(name, index, size)
    return index.long()


@torch.no_grad()
def recommend_with(
    model: Any, data: HeteroData, **options: Any
) -> tuple[Tensor, Tensor]:
    """The lists of a model in evaluation mode: by its own ``recommend`` if it has one,
    and otherwise by the inner products of its ``get_embedding``.
    """
    with in_mode(model, training=False):
        if hasattr(model, "recommend"):
            return model.recommend(data, **options)
        users, items = model.get_embedding(data)
    edges = edges_of(data[interaction_type(data, getattr(model, "edge_type", None))])
    seen = Csr.from_edges(edges, (len(users), len(items)))[0]
    return Ranker(Users(seen, users), items).recommend(**options)

from dataclasses import dataclass, replace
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
    mean_of_top,
    mix,
    products,
    row_blocks,
    top_products,
    top_scores,
)
from torch_geometric_cagcn.progress import progress_bar
from torch_geometric_cagcn.relations import interaction_type

_SCALE_DEPTH = 20
_USERS_PER_UPDATE = 2**15


class Users(NamedTuple):
    """Some users, known or new: their items, and their embeddings if there are any."""

    history: Csr
    embedding: Tensor | None

    def select(self, rows: Tensor) -> "Users":
        embedding = None if self.embedding is None else self.embedding[rows]
        return Users(self.history.select(rows)[0], embedding)


@dataclass(frozen=True, eq=False)
class Ranker:
    """A finished model, which ranks by embeddings, by paths, or by a blend of both.

    In a blend the paths have the share ``blend``, after each score is divided by its
    mean size on the user's 20 best unseen items.
    """

    users: Users
    item_embedding: Tensor | None = None
    paths: Paths | None = None
    blend: float = 0.0

    @torch.no_grad()
    def recommend(
        self,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
        progress: bool = False,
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

        num_users = users.history.num_rows
        if self.paths is None:
            everyone = torch.arange(num_users, device=device)
            blocks = list(everyone.split(_USERS_PER_UPDATE))
        else:
            blocks = row_blocks(num_users, num_items, device)
        lists, scratch = [], self._scratch(len(blocks[0]))
        with progress_bar("Ranking", num_users, progress, unit="user") as bar:
            for rows in blocks:
                block = users if len(blocks) == 1 else users.select(rows)
                hidden = block.history if exclude_seen else None
                if self.paths is None:
                    pair = self._embeddings(block)
                    lists.append(top_products(*pair, k, hidden, items))
                else:
                    scores = self._blended(block, scratch[:, : len(rows)])
                    lists.append(top_scores(scores, k, hidden, items))
                bar.update(len(rows))
        if len(lists) == 1:
            return lists[0]
        best_items, best_scores = zip(*lists, strict=True)
        return torch.cat(best_items), torch.cat(best_scores)

    def for_users(self, users: Users) -> "Ranker":
        return replace(self, users=users)

    def shares(self, users: Users) -> tuple[Tensor, Tensor]:
        """For each user, the factors of the embedding score and of the path score."""
        if self.paths is None or self.item_embedding is None:
            ones = torch.ones(users.history.num_rows, device=users.history.col.device)
            return ones * (self.paths is None), ones * (self.paths is not None)
        return self._shares(
            users, self._scores(users, self._scratch(users.history.num_rows))
        )

    def _blended(self, users: Users, scratch: Tensor) -> Tensor:
        scores = self._scores(users, scratch)
        if self.item_embedding is None:
            return scores[0]
        by_embedding, by_path = self._shares(users, scores)
        return mix(scores, (by_path, by_embedding))

    def _scores(self, users: Users, out: Tensor) -> Tensor:
        """The path scores and then, if there are embeddings, their scores."""
        assert self.paths is not None
        self.paths.from_items(users.history, out[0])
        if self.item_embedding is not None:
            products(*self._embeddings(users), out[1])
        return out

    def _shares(self, users: Users, scores: Tensor) -> tuple[Tensor, Tensor]:
        by_path, by_embedding = (
            mean_of_top(part, _SCALE_DEPTH, users.history) for part in scores
        )
        return (1 - self.blend) / by_embedding, self.blend / by_path

    def _embeddings(self, users: Users) -> tuple[Tensor, Tensor]:
        assert users.embedding is not None and self.item_embedding is not None
        return users.embedding, self.item_embedding

    def _scratch(self, num_users: int) -> Tensor:
        if self.paths is None:
            return torch.empty(0, 0, 0)
        parts = 1 if self.item_embedding is None else 2
        return self.paths.to_items.value.new_empty(
            parts, num_users, self.users.history.num_cols
        )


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

"""Checks the arguments of a model's ``recommend``, and computes its top-k lists."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_geometric_cagcn.errors import check_integer
from torch_geometric_cagcn.ops.csr import Csr, check_index
from torch_geometric_cagcn.ops.topk import row_blocks, top_products, top_scores


class ListRequest:
    """The arguments of :meth:`CAGCN.recommend`. ``seen`` holds each user's items."""

    def __init__(
        self,
        seen: Csr,
        src_index: Tensor | None = None,
        dst_index: Tensor | None = None,
        k: int = 20,
        exclude_seen: bool = True,
    ) -> None:
        check_integer("k", k)
        self.k, self.exclude_seen, self.history = k, exclude_seen, seen
        self.users: Tensor | slice = slice(None)
        self.items: Tensor | None = None
        device = seen.col.device
        if src_index is not None:
            self.users = _as_index("src_index", src_index, seen.num_rows, device)
            self.history = seen.select(self.users)[0]
        if dst_index is not None:
            self.items = _as_index(
                "dst_index", dst_index, seen.num_cols, device
            ).unique()

    def by_embeddings(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.history if self.exclude_seen else None
        # Under autocast, a model may give each side in another type.
        dtype = torch.promote_types(users.dtype, items.dtype)
        users, items = users[self.users].to(dtype), items.to(dtype)
        return top_products(users, items, self.k, hidden, self.items)

    def by_histories(
        self, score: Callable[[Csr, Tensor], Tensor], like: Tensor
    ) -> tuple[Tensor, Tensor]:
        """``score`` fills a tensor with all items' scores for a block of histories."""
        num_items, lists = self.history.num_cols, []
        blocks = row_blocks(self.history.num_rows, num_items, like.device)
        scratch = like.new_empty(len(blocks[0]), num_items)
        for rows in blocks:
            history = self.history.select(rows)[0]
            scores = score(history, scratch[: len(rows)])
            hidden = history if self.exclude_seen else None
            lists.append(top_scores(scores, self.k, hidden, self.items))
        best_items, best_scores = zip(*lists, strict=True)
        return torch.cat(best_items), torch.cat(best_scores)


def _as_index(name: str, index: Tensor, size: int, device: torch.device) -> Tensor:
    index = torch.as_tensor(index, device=device).reshape(-1)
    if len(index):
        check_index(name, index, size)
    return index.long()

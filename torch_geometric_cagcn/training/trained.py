"""A finished recommender, and what its linearity allows: new users and explanations."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from torch_geometric_cagcn.errors import InputError
from torch_geometric_cagcn.nn.ranker import Ranker, Users
from torch_geometric_cagcn.ops.cir import cir_of_outsider
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.fusion import fuse
from torch_geometric_cagcn.ops.topk import top_scores
from torch_geometric_cagcn.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Trained:
    """A user's embedding is their own row's share, plus the sum over their items of
    ``history_weight`` times ``item_message``. A new user has only the sum.
    """

    settings: Settings
    ranker: Ranker
    item_message: Tensor | None = None
    history_weight: Tensor | None = None  # One for each entry of `seen`.

    @property
    def seen(self) -> Csr:
        return self.ranker.users.history

    @property
    def item_degree(self) -> Tensor:
        return self.seen.transposed[0].degree

    def known_user(self, user: int) -> tuple[Users, Tensor | None]:
        """The user, and the weights of their items."""
        start, stop = self.seen.ptr[user : user + 2].tolist()
        weight = (
            None if self.history_weight is None else self.history_weight[start:stop]
        )
        return self.ranker.users.select(torch.tensor([user])), weight

    def new_user(self, items: Tensor) -> tuple[Users, Tensor | None]:
        """A user who has ``items``, with CIR computed against the stored graph."""
        settings, items = self.settings, items.unique()
        history = Csr(torch.tensor([0, len(items)]), items.int(), self.seen.num_cols)
        if self.item_message is None:
            return Users(history, None), None
        if settings.num_layers == 0 and self.ranker.paths is None:
            raise InputError(
                "Matrix factorisation knows nothing of a new user; train with "
                "'num_layers' of at least 1"
            )
        metric = settings.metric if settings.gamma else "uniform"
        graph = self.seen.transposed[0]
        phi = cir_of_outsider(graph, items, settings.L, metric, settings.beta)
        edges, size = torch.stack([items, torch.zeros_like(items)]), (graph.num_rows, 1)
        degree = self.item_degree.clamp(min=1)
        weight = fuse(edges, phi, None, size, settings.gamma, settings.fusion, degree)
        embedding = (weight @ self.item_message[items])[None]
        if settings.popularity is not None:
            scale = unit_scale(embedding)
            embedding, weight = embedding * scale[:, None], weight * scale
        return Users(history, embedding), weight

    def contributions(self, user: Users, weight: Tensor | None, item: int) -> Tensor:
        """What each of the user's items adds to the score of ``item``."""
        history, ranker = user.history.col.long(), self.ranker
        by_embedding, by_path = ranker.shares(user)
        total = torch.zeros(len(history))
        if weight is not None:
            assert self.item_message is not None and ranker.item_embedding is not None
            products = self.item_message[history] @ ranker.item_embedding[item]
            total += by_embedding * weight * products
        if ranker.paths is not None:
            total += by_path * ranker.paths.to_item(item)[history]
        return total

    def similar_items(self, item: int, k: int) -> tuple[Tensor, Tensor]:
        """By the cosine of embeddings or, if there are none, by the paths from it."""
        alone = Csr(
            torch.tensor([0, 1]), torch.tensor([item]).int(), self.seen.num_cols
        )
        embedding = self.ranker.item_embedding
        if embedding is None:
            return self.ranker.for_users(Users(alone, None)).recommend(k=k)
        direction = normalize(embedding[item : item + 1])
        return top_scores(direction @ embedding.T * unit_scale(embedding), k, alone)

    def by_popularity(self, history: Csr) -> Ranker:
        """The baseline: every user gets the items that have the most users."""
        ones = torch.ones(history.num_rows, 1, device=history.col.device)
        return Ranker(Users(history, ones), self.item_degree.float()[:, None])


def unit_scale(rows: Tensor) -> Tensor:
    """What gives each row the length 1; a row of zeros stays as it is."""
    return 1 / torch.linalg.vector_norm(rows, dim=1).clamp(min=1e-12)

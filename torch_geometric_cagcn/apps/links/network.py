"""The network that scores node pairs by their features, and its training."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Generator, Tensor
from torch.nn.functional import softplus

from torch_geometric_cagcn.apps.ranker.network import Ranker
from torch_geometric_cagcn.utils.optimize import linear_decay, minimize

STEPS, _NUM_MEMBERS = 1000, 3
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.5
_NON_EDGE_WEIGHT = 3.0
# Some non-edges are missing links, so the loss of each is bounded by this.
_NON_EDGE_FLOOR = 0.3
_LIST_FLOOR = 0.05  # Bounds the loss of an edge that ranks far below its negatives.
_ROWS_FOR_SCALES, _ROWS_PER_BLOCK = 4000, 4096
# Columns with these words are centred on 0, so a low quantile is no measure of their
# scale.
_SIMILARITIES = "cosine", "embedding", "ridge"
_SIMILARITY_SCALE, _MIN_SCALE = 0.1, 1e-12


class Recipe(NamedTuple):
    batch_sizes: tuple[int, int, int]  # Edges, non-edges and lists.
    list_weight: float
    noise: float  # Its standard deviation, on the standardised features.


# Thousands of lists can teach the top of a ranking, and need less regularising.
_FEW_LISTS = Recipe((96, 96, 24), list_weight=0.5, noise=0.15)
_MANY_LISTS = Recipe((96, 96, 64), list_weight=3.0, noise=0.05)
_MIN_MANY_LISTS = 3001


class Examples(NamedTuple):
    """Rows of features, or pairs. ``lists`` has one more dimension, with the edge
    first.
    """

    edges: Tensor
    non_edges: Tensor
    lists: Tensor

    @property
    def recipe(self) -> Recipe:
        return _MANY_LISTS if len(self.lists) >= _MIN_MANY_LISTS else _FEW_LISTS


@dataclass(frozen=True, eq=False)
class PairNetwork:
    """Features span orders of magnitude, so the ranker sees ``log1p(x / scale)``."""

    ranker: Ranker
    scale: Tensor

    @classmethod
    def fit(
        cls,
        names: Sequence[str],
        examples: Examples,
        generator: Generator,
        progress: bool,
    ) -> Self:
        count = min(_ROWS_FOR_SCALES, len(examples.edges))
        x = torch.cat([examples.edges[:count], examples.non_edges[:count]])
        positive = x.where(x > 0, torch.nan)
        scale = positive.nanquantile(0.1, dim=0).nan_to_num(1).clamp(min=_MIN_SCALE)
        is_similarity = [
            any(word in name.split("_") for word in _SIMILARITIES) for name in names
        ]
        scale[is_similarity] = _SIMILARITY_SCALE
        network = cls(Ranker(names, num_members=_NUM_MEMBERS), scale)
        ranker = network.ranker
        ranker.reset_parameters(generator)
        ranker.skip_weight.detach().zero_()  # The first feature is no score to refine.
        ranker.fit_scaler(network._log_scale(x)[None], x.new_empty(1, 0))
        _train(
            ranker, Examples(*map(network._log_scale, examples)), generator, progress
        )
        return network

    def __call__(self, features: Tensor) -> Tensor:
        rows = self._log_scale(features).flatten(0, -2)
        context = features.new_empty(1, 0)
        out = rows.new_empty(len(rows))
        for start in range(0, len(rows), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            out[block] = self.ranker.predict(rows[None, block], context)[0]
        return out.view(features.shape[:-1])

    def columns_of(self, other: Self) -> list[int]:
        """Where the other's features are among its own."""
        return list(map(self.ranker.feature_names.index, other.ranker.feature_names))

    def loss(self, examples: Examples) -> float:
        return float(_loss(_FEW_LISTS.list_weight, *map(self, examples)))

    def _log_scale(self, features: Tensor) -> Tensor:
        return (features.abs() / self.scale).log1p().copysign(features)


def _loss(
    list_weight: float,
    edge_logits: Tensor,
    non_edge_logits: Tensor,
    list_logits: Tensor,
) -> Tensor:
    """A binary loss on edges and non-edges, plus a softmax loss on the lists."""

    def nll(probability: Tensor, floor: float) -> Tensor:
        return -(probability + floor).log().sum() / max(probability.numel(), 1)

    return (
        softplus(-edge_logits).mean()
        + _NON_EDGE_WEIGHT * nll((-non_edge_logits).sigmoid(), _NON_EDGE_FLOOR)
        + list_weight * nll(list_logits.softmax(-1)[..., 0], _LIST_FLOOR)
    )


def _train(
    ranker: Ranker, examples: Examples, generator: Generator, progress: bool
) -> None:
    optimizer = torch.optim.AdamW(
        ranker.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True
    )
    std = (1 / ranker.feature_scale).nan_to_num(posinf=0)
    # Drawing from a table is quicker than drawing new noise for each step.
    noise = torch.randn(8192, len(std), generator=generator, dtype=torch.float32)
    noise = noise * examples.recipe.noise * std
    context = noise.new_empty(1, 0)

    def sample(rows: Tensor, count: int) -> Tensor:
        if not len(rows):
            return rows
        return rows[torch.randint(len(rows), (count,), generator=generator)]

    def loss_at(step: int) -> Tensor:
        parts = list(map(sample, examples, examples.recipe.batch_sizes))
        rows = [part.flatten(0, -2) for part in parts]
        batch = torch.cat(rows)
        logits = ranker((batch + sample(noise, len(batch)))[None], context)[:, 0]
        edge_logits, non_edge_logits, list_logits = logits.split(
            list(map(len, rows)), dim=1
        )
        return _loss(
            examples.recipe.list_weight,
            edge_logits,
            non_edge_logits,
            list_logits.unflatten(1, parts[2].shape[:2]),
        )

    minimize(loss_at, optimizer, linear_decay(STEPS), "Ranker", progress)

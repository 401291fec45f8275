"""The graph that scorers are fitted on, with the preparation that they share."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.neighbors.nearest_rows import nearest_in, normalize_rows
from torch_geometric_cagcn.apps.recommender.ops.joint_matrix import (
    SymmetricCsr,
    fuse_rows,
)
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.config.scorers import CirConfig
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.ops.cir import cir
from torch_geometric_cagcn.ops.spmm import Matrix

T = TypeVar("T")

MANY_EDGES = 5_000_000  # From here on, memory counts for more than repeated work.
_NUM_NEAREST = 20
_CPU = torch.device("cpu")


@dataclass(frozen=True, eq=False)
class Content:
    """What a catalogue says of each item. No interaction plays a part in it."""

    similar: Matrix  # Its nearest items.
    words: Matrix  # Its text and its categories, each as a row of length 1 or 0.
    labels: Matrix

    def __iter__(self) -> Iterator[Matrix]:
        return iter((self.similar, self.words, self.labels))

    @cached_property
    def nearest(self) -> Matrix:
        """Each item's most similar items, with weights that add up to 1."""
        return normalize_rows(nearest_in(self.similar, _NUM_NEAREST))

    def to(self, device: torch.device) -> "Content":
        if self.similar.value.device == device:
            return self
        return Content(*(matrix.to(device) for matrix in self))

    def widened(self, num_items: int) -> "Content":
        """With further items, of which it says nothing."""
        if num_items == self.similar.pattern.num_rows:
            return self
        widths = num_items, self.words.pattern.num_cols, self.labels.pattern.num_cols
        return Content(
            *(
                Matrix(matrix.pattern.widened(num_items, width), matrix.value)
                for matrix, width in zip(self, widths, strict=True)
            )
        )


class Graph:
    """The likes of the ``whole`` log as ``log``, and their ``pairs`` on the device."""

    def __init__(
        self,
        whole: Log,
        device: torch.device = _CPU,
        cluster: Cluster = ONE_PROCESS,
        progress: bool = False,
        content: Content | None = None,
        guests: pd.DataFrame | None = None,
    ) -> None:
        log = whole.liked
        self.whole, self.log, self.device = whole, log, device
        self.content = content and content.to(device)
        self.cluster, self.progress, self.guests = cluster, progress, guests
        # A copy, so that the transpose that it caches does not outlive the work.
        self.pairs = replace(log.pairs).to(device)
        self._is_large = len(log.pairs.col) > MANY_EDGES
        self._cache: dict[str, dict[Hashable, Any]] = {}

    def of_log(self, whole: Log, guests: pd.DataFrame | None = None) -> "Graph":
        """The graph of another log over the same items, on the same device."""
        shared = self.device, self.cluster, self.progress, self.content
        return Graph(whole, *shared, guests)

    @cached_property
    def event_weights(self) -> np.ndarray | None:
        """For each kind of event, the share of its pairs that also have a target event.

        Without targets, the rarest kind with at least 0.5% of the rows takes their
        place.
        """
        log, is_goal = self.log, self.log.meaning.is_target
        if (event := log.event) is None:
            return None
        if not log.meaning.targets:
            rows = np.bincount(event, minlength=len(is_goal))
            rarest = np.where(rows >= 0.005 * len(event), rows, np.inf).argmin()
            is_goal = np.arange(len(is_goal)) == rarest
        has_goal = np.logical_or.reduceat(is_goal[event], log.starts)
        event_weights = np.ones(len(is_goal), np.float32)
        for kind in np.flatnonzero(~is_goal):
            has_kind = log.event_counts(int(kind)) > 0
            event_weights[kind] = (has_goal[has_kind].sum() + 0.5) / (
                has_kind.sum() + 1
            )
        return event_weights.clip(min=0.01)

    def fused(self, config: CirConfig, gamma: float, fusion: str) -> Matrix:
        """The propagation matrix over users and then items."""

        def build() -> Matrix:
            pairs = self.pairs
            back, order = pairs.transposed
            into_items, into_users = self.ratios(config) if gamma else self._ones()
            value = into_users.new_empty(2, len(order))
            fuse_rows(pairs, into_users, back.degree, gamma, fusion, value[0])
            fuse_rows(back, into_items[order], pairs.degree, gamma, fusion, value[1])
            pattern = self.cached("pattern", (), lambda: SymmetricCsr.joining(pairs))
            return Matrix(pattern, value.flatten())

        cir_key = (config.L, config.metric, config.beta) if gamma else None
        return self.cached("fused", (gamma, fusion, cir_key), build)

    def ratios(self, config: CirConfig) -> list[Tensor]:
        """The CIR of the edges into the items, and of those into the users."""
        options = config.L, config.metric, config.beta

        def build() -> list[Tensor]:
            if self._is_large:
                self._cache.pop("pattern", None)
            ratios = cir(
                torch.stack([self.pairs.row.int(), self.pairs.col]),
                self.log.size,
                *options,
                backward=True,
                progress=self.progress,
                cluster=self.cluster,
            )
            return [each.float() for each in ratios[:2] if each is not None]

        if config.metric == "uniform":
            return self._ones()
        return self.cached("ratios", options, build)

    def cached(self, name: str, key: Hashable, build: Callable[[], T]) -> T:
        """Keeps the latest results of each ``name``: a search's best and its rival."""
        results = self._cache.setdefault(name, {})
        if key in results:
            results[key] = results.pop(key)
            return results[key]
        if len(results) >= (1 if self._is_large else 2):
            del results[next(iter(results))]
        results[key] = build()
        return results[key]

    def _ones(self) -> list[Tensor]:
        one = torch.ones(1, dtype=torch.float32, device=self.device)
        return [one.expand(len(self.pairs.col))] * 2

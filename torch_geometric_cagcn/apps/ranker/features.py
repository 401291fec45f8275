"""Features are looked up by name, so that adding one breaks no saved ranker."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Feature(NamedTuple):
    """Columns that one call of ``compute`` returns, in its last dimension."""

    names: Sequence[str]
    compute: Callable[..., Tensor]


class FeatureColumns:
    """Computes the columns ``names``, and calls only the ``features`` it needs."""

    def __init__(self, features: Iterable[Feature], names: Sequence[str]) -> None:
        self._features = [each for each in features if set(each.names) & set(names)]
        computed = names_of(self._features)
        if unknown := [name for name in names if name not in computed]:
            raise ValueError(f"there is no feature {unknown[0]!r}")
        self._order = None
        if computed != list(names):
            self._order = [computed.index(name) for name in names]

    def __call__(self, *arguments: Any) -> Tensor:
        columns = torch.cat([each.compute(*arguments) for each in self._features], -1)
        return columns if self._order is None else columns[..., self._order]


def names_of(features: Iterable[Feature]) -> list[str]:
    return [name for feature in features for name in feature.names]

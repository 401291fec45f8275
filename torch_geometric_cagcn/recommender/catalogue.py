"""Between the user's own ids and the positions that a model works with."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data import match_ids
from torch_geometric_cagcn.errors import InputError


@dataclass(frozen=True, eq=False)
class Catalogue:
    user_ids: pd.Index
    item_ids: pd.Index
    titles: pd.Index | None = None  # One for each item.

    def find(self, role: str, ids: Any) -> np.ndarray:
        """The positions of one id or of several; -1 for those that are unknown."""
        return match_ids(self._ids(role), as_list(ids))

    def require(self, role: str, ids: Any, cure: str = "") -> Tensor:
        ids = as_list(ids)
        found = self.find(role, ids)
        if (found < 0).any():
            first = list(ids)[int(np.argmax(found < 0))]
            raise InputError(
                f"The model does not know the {role} {first!r}; its {role}s look like "
                f"{self._ids(role)[:3].tolist()}{cure and f'. {cure}'}"
            )
        return torch.from_numpy(found)

    def table(self, items: Tensor, scores: Tensor, **owners: Any) -> pd.DataFrame:
        """Padded lists as one row an entry. ``owners`` hold one value a list."""
        row, place = at = np.nonzero(items.numpy() >= 0)
        index = items.numpy()[at]
        owned = {name: values.take(row) for name, values in owners.items()}
        columns = {"user": owned.pop("user")} if "user" in owned else {}
        columns["item"] = self.item_ids.array.take(index)
        columns |= {"rank": place + 1, "score": scores.numpy()[at]}
        if self.titles is not None:
            columns["title"] = self.titles.array.take(index)
        return pd.DataFrame(columns | owned, copy=False)

    def _ids(self, role: str) -> pd.Index:
        return self.user_ids if role == "user" else self.item_ids


def as_list(ids: Any) -> Any:
    """One id as a list of one; arrays as they are."""
    if isinstance(ids, Tensor):
        ids = ids.cpu().numpy()
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        return [ids]
    return np.atleast_1d(ids) if isinstance(ids, np.ndarray) else list(ids)

"""Keeping forgotten users and items out of later data, by digests of their ids."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.ids import WITH_POINT
from torch_geometric_cagcn.data.interactions import Interactions
from torch_geometric_cagcn.data.items import Items
from torch_geometric_cagcn.errors import warn


@dataclass(frozen=True)
class Forgotten:
    users: tuple[str, ...] = ()
    items: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in "users", "items":
            object.__setattr__(self, name, tuple(sorted({*getattr(self, name)})))

    def __bool__(self) -> bool:
        return bool(self.users or self.items)

    @classmethod
    def of(cls, users: Iterable[Any], items: Iterable[Any]) -> Self:
        return cls((*map(_digest, users),), (*map(_digest, items),))

    def __or__(self, other: "Forgotten") -> "Forgotten":
        return Forgotten(self.users + other.users, self.items + other.items)

    def __sub__(self, other: "Forgotten") -> "Forgotten":
        users, items = {*self.users} - {*other.users}, {*self.items} - {*other.items}
        return Forgotten((*users,), (*items,))

    def find(self, role: str, ids: Iterable[Any]) -> np.ndarray:
        """Marks the ids of forgotten users, or of forgotten items."""
        ids = list(ids)
        if not (digests := self.users if role == "user" else self.items):
            return np.zeros(len(ids), bool)
        return pd.Index([*map(_digest, ids)], dtype=object).isin(digests)

    def without_items(self, items: Items) -> Items:
        return (
            items.without(self.find("item", items.frame.index)) if self.items else items
        )

    def without(self, rows: Interactions, quiet: bool = False) -> Interactions:
        """The rows of other users and items."""
        if not self:
            return rows
        left_out = rows.left_out and self.without(rows.left_out, quiet=True)
        is_out = self.find("user", rows.user_ids)[rows.user]
        is_out |= self.find("item", rows.item_ids)[rows.item]
        if not (count := int(is_out.sum())):
            return rows.replace(left_out=left_out)
        if not quiet:
            warn(
                f"Left out {count:,} rows of forgotten users or items. To take one "
                "back, name it in 'restore', or in 'cagcn update --restore-users' or "
                "'--restore-items'"
            )
        return rows.take(~is_out).without_unused_ids().replace(left_out=left_out)


def _digest(name: Any) -> str:
    text = re.sub(WITH_POINT, r"\1", str(name))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]

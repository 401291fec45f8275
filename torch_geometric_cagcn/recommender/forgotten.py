"""Keeping forgotten users and items out of later data, by digests of their ids."""

import hashlib
import json
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data.ids import WITH_POINT
from torch_geometric_cagcn.data.interactions import Interactions, only_pairs
from torch_geometric_cagcn.file_names import AUDIT_FILES, METRICS_FILE
from torch_geometric_cagcn.files import atomic_path
from torch_geometric_cagcn.recommender.serve.catalogue import Catalogue


@dataclass(frozen=True)
class Forgotten:
    users: tuple[str, ...] = ()
    items: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in "users", "items":
            object.__setattr__(self, name, tuple(sorted({*getattr(self, name)})))

    def __bool__(self) -> bool:
        return bool(self.users or self.items)

    def adding(self, users: Iterable[Any], items: Iterable[Any]) -> Self:
        return replace(
            self,
            users=(*self.users, *map(_digest, users)),
            items=(*self.items, *map(_digest, items)),
        )

    def readmitting(self, user_ids: Iterable[Any], item_ids: Iterable[Any]) -> Self:
        users = {*self.users} - {*map(_digest, user_ids if self.users else ())}
        items = {*self.items} - {*map(_digest, item_ids if self.items else ())}
        if count := len(self.users) + len(self.items) - len(users) - len(items):
            warnings.warn(
                f"{count:,} users or items that were forgotten are in the model again",
                stacklevel=3,
            )
        return replace(self, users=tuple(users), items=tuple(items))

    def find_items(self, ids: Iterable[Any]) -> np.ndarray:
        return _find(self.items, pd.Index(ids))

    def unnamed(self, catalogue: Catalogue) -> Catalogue:
        """Without the titles and categories that wait for forgotten items."""
        return catalogue.without_spare(self.find_items) if self.items else catalogue

    def without(self, rows: Interactions, cure: str | None) -> Interactions:
        """The other rows. With a ``cure``, a warning counts those that are left out."""
        if not self:
            return rows
        left_out = rows.left_out and self.without(rows.left_out, None)
        users, items = rows.edge_index
        is_out = _find(self.users, rows.user_ids)[users]
        is_out |= _find(self.items, rows.item_ids)[items]
        if not is_out.any():
            return replace(rows, left_out=left_out)
        count = is_out.sum() if rows.count is None else rows.count[is_out].sum()
        if cure is not None:
            warnings.warn(
                f"Left out {count:,} rows of forgotten users or items; {cure}",
                stacklevel=3,
            )
        return replace(only_pairs(rows, ~is_out), left_out=left_out)


def erase_reports(folder: Path) -> None:
    """Deletes whatever beside a model may name a user or an item."""
    for name in AUDIT_FILES:
        (folder / name).unlink(missing_ok=True)
    with suppress(FileNotFoundError, TypeError, ValueError):
        facts = dict(json.loads((folder / METRICS_FILE).read_bytes()))
        facts.pop("reading", None)
        facts.pop("update", None)
        with atomic_path(folder / METRICS_FILE) as scratch:
            scratch.write_text(json.dumps(facts, indent=2) + "\n")


def _find(digests: tuple[str, ...], ids: pd.Index) -> np.ndarray:
    if not digests:
        return np.zeros(len(ids), bool)
    return pd.Index([*map(_digest, ids)], dtype=object).isin(digests)


def _digest(name: Any) -> str:
    text = re.sub(WITH_POINT, r"\1", str(name))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]

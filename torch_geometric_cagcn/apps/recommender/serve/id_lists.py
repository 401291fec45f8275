"""The one way to take a list of ids, for ``allow``, ``block``, ``forget`` and
``restore``. A list that would miss its aim is an error.
"""

import os
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.apps.recommender.serve.catalogue import as_ids, is_frame
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.ids import find_ids, lookalikes
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.id_lists import IdKind, IdTable, read_id_table
from torch_geometric_cagcn.errors import InputError


def is_table(value: Any) -> bool:
    return isinstance(value, os.PathLike) or is_frame(value)


@dataclass(frozen=True)
class KnownIds:
    """A model's users or items. ``is_other`` marks further ids that it has heard of."""

    role: str
    ids: pd.Index
    is_other: Callable[[list[Any]], np.ndarray]
    profile: ReadingProfile

    @property
    def kind(self) -> IdKind:
        return IdKind(self.role, self.is_known, self.profile.column(self.role))

    def is_known(self, ids: list[Any]) -> np.ndarray:
        is_known = find_ids(self.ids, ids) >= 0
        is_known[~is_known] = self.is_other([*compress(ids, ~is_known)])
        return is_known

    def listed(self, name: str, value: Any, others: "KnownIds") -> list[Any]:
        """The ids in the argument ``name``: one, several, a frame or a file."""
        if isinstance(value, IdTable):
            table = value
        elif is_table(value):
            table = read_id_table(value, [self.kind, others.kind])
        else:
            return as_ids(name, value)
        if found := others.kind.named(table.header):
            raise InputError(
                f"{table.name} has a column of {others.role}s, "
                f"{table.header[found[0]]!r}, but {argument(name)} takes a list of "
                f"{self.role}s; pass those alone"
            )
        ids = table.ids(self.kind)
        if name == "allow" and not ids:
            raise InputError(f"{table.name} lists no item, so nothing would be allowed")
        if len(table.columns) > 1 and ids:
            warnings.warn(
                f"All rows of {table.name} count for {argument(name)}, whatever its "
                "other columns say",
                stacklevel=4,
            )
        return ids

    def check(
        self, name: str, ids: list[Any], unknown: list[Any], strict: bool
    ) -> None:
        """Refuses ``unknown`` ids that show a mistake, and warns of the others.

        With ``strict``, the model must know at least one of the ``ids``.
        """
        unknown = [*compress(unknown, ~self.is_other(unknown))]
        if not unknown:
            return
        role, listed = self.role, set(map(str, ids))
        for given, twin in lookalikes(self.ids, unknown):
            if str(twin) not in listed:
                raise InputError(
                    f"{argument(name)} has the unknown {role} {given!r}, which looks "
                    f"like the model's {twin!r}; write it as the log does, or remove it"
                )
        for given in map(str, unknown):
            if len(ids) == 1 and os.path.isfile(given):
                raise InputError(
                    f"{argument(name)} takes {given!r} for an id; to read that file, "
                    f"pass 'pathlib.Path({given!r})'"
                )
            parts = [part.strip() for part in re.split(r"[,;|\t]", given)]
            if len(parts) > 1 and self.is_known(parts).any():
                raise InputError(
                    f"{argument(name)} has {given[:60]!r} as one {role}; list one id a "
                    "line, or give every line the same columns"
                )
        if strict and len(unknown) == len(ids):
            raise InputError(
                f"The model knows none of the {role}s in {argument(name)}, such as "
                f"{unknown[:3]}; its own look like {self.ids[:3].tolist()}"
            )
        warnings.warn(
            f"The model does not know {len(unknown):,} of the {len(ids):,} {role}s in "
            f"{argument(name)}, such as {unknown[0]!r}",
            stacklevel=5,
        )

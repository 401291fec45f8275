"""The one way to take a list of ids, for ``allow``, ``block``, ``forget`` and
``restore``. A list that would miss its aim is an error.
"""

import os
import re
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from torch_geometric_cagcn.apps.recommender.catalogue import as_ids, is_frame
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.ids import find_ids, similar_ids
from torch_geometric_cagcn.data.read.id_lists import IdKind, IdTable, read_id_table
from torch_geometric_cagcn.errors import InputError, warn


def is_table(value: Any) -> bool:
    return isinstance(value, os.PathLike) or is_frame(value)


@dataclass(frozen=True)
class KnownIds:
    """A model's users or its items, as ``role`` says."""

    state: State
    role: str

    @property
    def ids(self) -> pd.Index:
        return self.state.catalogue.ids(self.role)

    @property
    def kind(self) -> IdKind:
        column = self.state.provenance.reading.column(self.role)
        return IdKind(self.role, self.is_known, column)

    def is_known(self, ids: list[Any]) -> np.ndarray:
        is_known = find_ids(self.ids, ids) >= 0
        is_known[~is_known] = self._is_known_elsewhere([*compress(ids, ~is_known)])
        return is_known

    def _is_known_elsewhere(self, ids: list[Any]) -> np.ndarray:
        """Marks forgotten ids, and those that only a filtered row or a title names."""
        state, is_user = self.state, self.role == "user"
        is_found = state.provenance.forgotten.find(self.role, ids)
        if (left_out := state.left_out) is not None:
            others = left_out.other_users if is_user else left_out.other_items
            is_found |= find_ids(others, ids) >= 0
        if not is_user:
            is_found |= find_ids(state.catalogue.items.frame.index, ids) >= 0
        return is_found

    def find(self, name: str, ids: list[Any], strict: bool) -> np.ndarray:
        """The ids' positions, with -1 for unknown ones that pass :meth:`check`."""
        found = self.state.catalogue.find(self.role, ids, quiet=True)
        if (found < 0).any():
            self.check(name, ids, [*compress(ids, found < 0)], strict)
        return found

    def listed(self, name: str, value: Any) -> list[Any]:
        """The ids in the argument ``name``: one, several, a frame or a file."""
        others = KnownIds(self.state, "item" if self.role == "user" else "user")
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
        if name == "allow":
            table = table.available()
        ids = table.ids(self.kind)
        if name == "allow" and not ids:
            raise InputError(
                f"{table.name} lists no item as available, so nothing would be allowed"
            )
        if len(table.columns) > 1 and ids:
            warn(
                f"All rows of {table.name} count for {argument(name)}, whatever its "
                "other columns say"
            )
        return ids

    def check(
        self, name: str, ids: list[Any], unknown: list[Any], strict: bool
    ) -> None:
        """Refuses ``unknown`` ids that show a mistake, and warns of the others.

        With ``strict``, the model must know at least one of the ``ids``.
        """
        unknown = [*compress(unknown, ~self._is_known_elsewhere(unknown))]
        if not unknown:
            return
        role, listed = self.role, set(map(str, ids))
        for given, twin in similar_ids(self.ids, unknown):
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
        warn(
            f"The model does not know {len(unknown):,} of the {len(ids):,} {role}s in "
            f"{argument(name)}, such as {unknown[0]!r}"
        )


def ids_to_forget(state: State, verb: str, users: Any, items: Any) -> Forgotten:
    """The digests of the ids to forget, or to restore."""
    if users is None and items is None:
        raise InputError(f"Pass the 'users' or the 'items' to {verb}")
    lists = []
    for role, value in ("user", users), ("item", items):
        known, name = KnownIds(state, role), f"{role}s"
        ids = [] if value is None else known.listed(name, value)
        known.find(name, ids, strict=True)
        lists.append(ids)
    return Forgotten.of(*lists)

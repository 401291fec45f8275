"""From the ``allow`` and ``block`` of a request, in ids, to :class:`Rules`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import torch

from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.serve import later_files, requests
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.serve.id_lists import KnownIds, is_table
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.read.id_lists import IdFile, IdKind, read_id_table


class RuleParts(NamedTuple):
    """The items for all lists, and the pairs for the lists of particular owners."""

    for_all: Any
    by_owner: Any


@dataclass(frozen=True)
class RuleReader:
    """For the lists of ``names``, which are the ids of users or, for similar items, of
    items. ``owners`` are all such ids.
    """

    catalogue: Catalogue
    users: KnownIds
    items: KnownIds
    owners: KnownIds
    names: Any
    device: torch.device

    def rules(self, allow: Any, block: Any) -> Rules:
        rules, is_open = Rules(), None
        for name, value in ("allow", allow), ("block", block):
            for_all, by_owner = self._parts(value)
            if for_all is not None:
                is_listed = self._is_listed(name, for_all)
                is_fit = is_listed if name == "allow" else ~is_listed
                is_open = is_fit if is_open is None else is_open & is_fit
            if by_owner is not None:
                rules = self._with_pairs(rules, name, by_owner)
        if is_open is None:
            return rules
        items = torch.from_numpy(np.flatnonzero(is_open))
        return replace(rules, items=items.to(self.device))

    def _parts(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, RuleParts):
            return value
        if isinstance(value, Mapping):
            by_owner = {key: items for key, items in value.items() if key is not None}
            return value.get(None), by_owner or None
        if hasattr(value, "edge_index"):
            return None, value
        if not is_table(value):
            return value, None
        owners = self.owners.kind
        if owners.role == "item":
            owners = IdKind("user", owners.is_known, "query")
        table = read_id_table(value, [self.items.kind, owners])
        of_items = self.items.kind.named(table.header)
        if table.header:
            holding = [p for p in table.holding(owners) if p not in of_items]
            has_owners = bool(owners.named(table.header) or holding)
        else:
            has_owners = table.holding(owners)[:1] == [0]
            has_owners &= table.holding(self.items.kind)[:1] == [1]
        if has_owners and len(table.columns) > 1:
            encoding = value.encoding if isinstance(value, IdFile) else None
            return None, later_files.read_pairs(value, self.items.profile, encoding)
        return table, None

    def _is_listed(self, name: str, value: Any) -> np.ndarray:
        ids = self.items.listed(name, value, self.users)
        is_typed = isinstance(value, str | int | list | tuple | set | np.ndarray)
        found = self._find_items(name, ids, strict=not is_typed)
        is_listed = np.zeros(len(self.items.ids), bool)
        is_listed[found[found >= 0]] = True
        return is_listed

    def _with_pairs(self, rules: Rules, name: str, pairs: Any) -> Rules:
        is_typed = isinstance(pairs, Mapping)
        if is_typed:
            names, (owner, ids) = list(pairs), requests.flattened(name, pairs)
            item = self._find_items(name, ids, strict=False)
        else:
            names, (owner, item) = pairs.user_ids.tolist(), pairs.edge_index
            item = self._find_items(name, pairs.item_ids.tolist(), strict=True)[item]
        given = requests.ItemsByName(names, owner[item >= 0], item[item >= 0])
        given, rows, strays = requests.in_rows(
            self.catalogue, given, list(self.names), self.owners.role
        )
        self.owners.check(name, names, strays, strict=not is_typed)
        size = len(given.names), len(self.items.ids)
        matrix = Log.of(given.owner, given.item, size).pairs.select(rows)[0]
        if name == "block":
            return replace(rules, blocked=matrix.to(self.device))
        is_named = (rows < len(given.names) - 1).to(self.device)
        return replace(rules, allowed=matrix.to(self.device), is_limited=is_named)

    def _find_items(self, name: str, ids: list[Any], strict: bool) -> np.ndarray:
        found = self.catalogue.find("item", ids, warn=False)
        if (found < 0).any():
            self.items.check(name, ids, [*compress(ids, found < 0)], strict)
        return found

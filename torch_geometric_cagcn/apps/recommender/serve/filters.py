"""What narrows or reorders a request's lists: allow, block, caps and novelty."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.blend import concatenated
from torch_geometric_cagcn.apps.recommender.catalogue import Catalogue
from torch_geometric_cagcn.apps.recommender.kernels import within_cap
from torch_geometric_cagcn.apps.recommender.model import Rank
from torch_geometric_cagcn.apps.recommender.rules import Rules
from torch_geometric_cagcn.apps.recommender.scorers.base import Lists
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.serve import later_files
from torch_geometric_cagcn.apps.recommender.serve.histories import (
    NamedRows,
    Request,
    align_names,
    flatten_lists,
)
from torch_geometric_cagcn.apps.recommender.serve.id_lists import KnownIds, is_table
from torch_geometric_cagcn.apps.recommender.state import State
from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.read.id_lists import IdFile, IdKind, read_id_table
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.ops.backend import call
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth


class RuleParts(NamedTuple):
    """The items for all lists, and the pairs for the lists of particular owners."""

    for_all: Any
    by_owner: Any


def read_rules(
    owners: KnownIds,
    request: Request,
    allow: Any,
    block: Any,
    exclude_seen: bool = True,
) -> Rules:
    """The lists' ``owners`` are the model's users or, for similar items, its items."""
    state, rules = owners.state, Rules(exclude_seen=exclude_seen)
    items, device = KnownIds(state, "item"), state.model.device
    is_open = state.catalogue.is_available
    for name, value in ("allow", allow), ("block", block):
        if value is None:
            continue
        for_all, by_owner = _split_rule(name, value, items, owners)
        if for_all is not None:
            is_listed = _is_listed(name, for_all, items)
            passes = is_listed if name == "allow" else ~is_listed
            is_open = passes if is_open is None else is_open & passes
        if by_owner is not None:
            pairs, is_named = _pairs_by_list(name, by_owner, items, owners, request)
            pairs, is_named = pairs.to(device), is_named.to(device)
            if name == "allow":
                rules = replace(rules, allowed=pairs, is_limited=is_named)
            else:
                rules = replace(rules, blocked=pairs)
    if is_open is not None:
        rules = replace(
            rules, items=torch.from_numpy(np.flatnonzero(is_open)).to(device)
        )
    if exclude_seen and request.left_out is not None:
        rules = rules.blocking(request.left_out.to(device))
    return rules


def _split_rule(
    name: str, value: Any, items: KnownIds, owners: KnownIds
) -> tuple[Any, Any]:
    """Any form of ``allow`` or ``block``, as :class:`RuleParts`."""
    if isinstance(value, RuleParts):
        return value
    if isinstance(value, Mapping):
        by_owner = {key: ids for key, ids in value.items() if key is not None}
        return value.get(None), by_owner or None
    if hasattr(value, "edge_index"):
        return None, value
    if not is_table(value):
        return value, None
    kind = owners.kind
    if owners.role == "item":
        kind = IdKind("user", owners.is_known, "query")
    table = read_id_table(value, [items.kind, kind])
    of_items = items.kind.named(table.header)
    if table.header:
        holding = [p for p in table.holding(kind) if p not in of_items]
        has_owners = bool(kind.named(table.header) or holding)
    else:
        has_owners = table.holding(kind)[:1] == [0]
        has_owners &= table.holding(items.kind)[:1] == [1]
    if has_owners and len(table.columns) > 1:
        encoding = value.encoding if isinstance(value, IdFile) else None
        profile = items.state.provenance.reading
        return None, later_files.read_pairs(name, value, profile, encoding)
    return table, None


def _is_listed(name: str, value: Any, items: KnownIds) -> np.ndarray:
    is_literal = isinstance(value, str | int | list | tuple | set | np.ndarray)
    found = items.find(name, items.listed(name, value), strict=not is_literal)
    is_listed = np.zeros(len(items.ids), bool)
    is_listed[found[found >= 0]] = True
    return is_listed


def _pairs_by_list(
    name: str, pairs: Any, items: KnownIds, owners: KnownIds, request: Request
) -> tuple[Csr, Tensor]:
    """A row of items for each list, and whether ``pairs`` names that list's owner."""
    is_literal = isinstance(pairs, Mapping)
    if is_literal:
        names, (owner, ids) = list(pairs), flatten_lists(name, pairs)
        item = items.find(name, ids, strict=False)
    else:
        names, (owner, item) = pairs.user_ids.tolist(), pairs.edge_index
        item = items.find(name, pairs.item_ids.tolist(), strict=True)[item]
    given = NamedRows(names, owner[item >= 0], item[item >= 0])
    given, rows, strays = align_names(
        items.state.catalogue, given, list(request.names), owners.role
    )
    owners.check(name, names, strays, strict=not is_literal)
    matrix = Log.of(given.owner, given.item, (len(given.names), len(items.ids))).pairs
    return matrix.select(rows)[0], rows < len(given.names) - 1


def with_novelty(rank: Rank, state: State, novelty: float) -> Rank:
    def rank_novel(users: Users, k: int, rules: Rules) -> Lists:
        deep = rank(users, novelty_depth(k), rules)[0]
        return favour_novel(deep, state.item_degree, novelty, k)

    return rank_novel if novelty else rank


def with_new_share(rank: Rank, share: float) -> Rank:
    def rank_mixed(users: Users, k: int, rules: Rules) -> Lists:
        best = _on_cpu(rank(users, k, rules))
        new = _on_cpu(rank(users, k, replace(rules, exclude_seen=True)))
        return interleave(best, new, find_entries(users.whole.seen, best[0])[1], share)

    return rank_mixed if share else rank


def interleave(best: Lists, new: Lists, is_own: Tensor, share: float) -> Lists:
    """Of any first ``n`` places, at least ``share * n``, rounded down, go to ``new``.

    ``is_own`` marks the users' own items among the ``best``. They keep their order, and
    move down no further than they must.
    """
    k = is_own.size(1)
    places = torch.arange(1, k + 1, dtype=torch.float64)
    room = places - (share * places + 1e-9).floor()  # For own items, up to each place.
    earliest = torch.searchsorted(room, is_own.cumsum(1).double())
    place = torch.maximum(earliest, torch.arange(k))
    row, column = (is_own & (place < k)).nonzero(as_tuple=True)
    is_taken = torch.zeros_like(is_own)
    is_taken[row, place[row, column]] = True
    next_new = ((~is_taken).cumsum(1) - 1).clamp(min=0)
    items, scores = (each.gather(1, next_new) for each in new)
    items[is_taken], scores[is_taken] = best[0][row, column], best[1][row, column]
    order = (items < 0).argsort(dim=1, stable=True)  # New items may run out.
    return items.gather(1, order), scores.gather(1, order)


def with_cap(
    rank: Rank, catalogue: Catalogue, cap: int | None, categories: Any
) -> Rank:
    """At most ``cap`` items of each of the given ``categories``, or the catalogue's."""
    if cap is None:
        if categories is not None:
            raise InputError(
                f"{argument('categories')} has no effect; pass "
                f"{argument('max_per_category')}"
            )
        return rank
    check_integer("max_per_category", cap)
    if categories is not None:
        from torch_geometric_cagcn.data.read.items import read_item_sources

        given = read_item_sources({"categories": categories}, ReadingProfile())
        catalogue = Catalogue(catalogue.user_ids, catalogue.item_ids)
        catalogue = catalogue.with_items("categories", given["categories"])
    matrix = catalogue.item_categories

    def rank_capped(users: Users, k: int, rules: Rules, depth: int = 0) -> Lists:
        k = min(k, matrix.num_rows)
        depth, parts = depth or 4 * k, []
        for positions in torch.arange(len(users)).split(max(2**22 // depth, 1)):
            some, own = users.select(positions), rules.select(positions)
            deep = _on_cpu(rank(some, depth, own))
            items, scores = (each[:, :k].clone() for each in capped(deep, matrix, cap))
            # Lists that the cap leaves short are ranked again, more deeply.
            short = ((items[:, -1] < 0) & (deep[0][:, -1] >= 0)).nonzero()[:, 0]
            if len(short) and depth < matrix.num_rows:
                some, own = some.select(short), own.select(short)
                items[short], scores[short] = rank_capped(some, k, own, 8 * depth)
            parts.append((items, scores))
        return concatenated(parts)

    return rank_capped


def capped(lists: Lists, categories: Csr, cap: int) -> Lists:
    """Drops each item that follows ``cap`` kept ones of any of its ``categories``."""
    items, scores = lists
    arrays = categories.ptr, categories.col, categories.num_cols
    is_dropped = ~torch.from_numpy(call(within_cap, items, *arrays, int(cap)))
    order = is_dropped.argsort(dim=1, stable=True)
    return (
        items.masked_fill(is_dropped, -1).gather(1, order),
        scores.masked_fill(is_dropped, -torch.inf).gather(1, order),
    )


def _on_cpu(lists: Lists) -> Lists:
    items, scores = lists
    return items.cpu(), scores.cpu()

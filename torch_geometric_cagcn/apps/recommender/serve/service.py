"""Answering questions in ids, from a fitted model."""

import os
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.apps.recommender.blend import concatenated
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.model import Model, Rank
from torch_geometric_cagcn.apps.recommender.rules import Rules, capped, union
from torch_geometric_cagcn.apps.recommender.scorers.base import Lists
from torch_geometric_cagcn.apps.recommender.scorers.users import Users
from torch_geometric_cagcn.apps.recommender.serve import requests
from torch_geometric_cagcn.apps.recommender.serve.catalogue import (
    Catalogue,
    as_ids,
    is_one_id,
)
from torch_geometric_cagcn.apps.recommender.serve.id_lists import KnownIds
from torch_geometric_cagcn.apps.recommender.serve.left_out import LeftOut
from torch_geometric_cagcn.apps.recommender.serve.requests import RuleReader
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.data.ids import find_ids
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.data.profile import ReadingProfile
from torch_geometric_cagcn.data.time_span import TimeSpan
from torch_geometric_cagcn.errors import (
    InputError,
    check_integer,
    check_number,
    check_share,
)
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.ops.keys import find_entries
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth

_NEW_USER = "new"

if hasattr(os, "register_at_fork"):
    # torch's OpenMP threads do not survive a fork, and a child would wait for them
    # forever. `DataLoader` gives its workers one thread for the same reason.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


def with_new_share(best: Lists, new: Lists, is_own: Tensor, share: float) -> Lists:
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


@dataclass(frozen=True)
class ListOptions:
    """The arguments that narrow a list, as :meth:`Recommender.recommend` takes them."""

    allow: Any = None
    block: Any = None
    categories: Any = None
    max_per_category: int | None = None
    exclude_seen: bool = True
    new_share: float = 0.0


class RequestUsers(NamedTuple):
    """Whom a request is for, with further items that count as seen."""

    names: Any
    users: Users
    left_out: Csr | None = None


@dataclass(frozen=True, eq=False)
class Service:
    """No request changes what another gets, so threads can share it."""

    model: Model
    catalogue: Catalogue
    left_out: LeftOut | None = None
    reading: ReadingProfile = field(default_factory=ReadingProfile)
    forgotten: Forgotten = field(default_factory=Forgotten)

    def known(self, role: str) -> KnownIds:
        ids = self.catalogue.user_ids if role == "user" else self.catalogue.item_ids
        return KnownIds(
            role, ids, partial(self._is_known_elsewhere, role), self.reading
        )

    def _is_known_elsewhere(self, role: str, ids: list[Any]) -> np.ndarray:
        """Marks forgotten ids, and those that only a filtered row or a title names."""
        others = []
        if (left_out := self.left_out) is not None:
            others = [left_out.other_users if role == "user" else left_out.other_items]
        if role == "item":
            others.append(self.catalogue.items.frame.index)
        is_found = self.forgotten.find(role, ids)
        for each in others:
            is_found |= find_ids(each, ids) >= 0
        return is_found

    def asked(
        self, ids: Any, recent: Any, history: Any, fall_back: bool
    ) -> RequestUsers:
        if history is None:
            return self._by_id(ids, recent, fall_back)
        if ids is not None or recent is not None:
            raise InputError(
                f"Pass either {argument('users')} or {argument('history')}; a known "
                f"user's latest items go in {argument('recent')}"
            )
        return self._by_history(history, fall_back)

    def recommend(
        self,
        asked: RequestUsers,
        k: int,
        filters: ListOptions,
        novelty: float,
        fall_back: bool,
        progress: bool,
    ) -> pd.DataFrame:
        check_number("novelty", novelty)
        check_share("new_share", filters.new_share)
        rank: Rank = partial(self.model.recommend_or_popular, progress=progress)
        if novelty:
            rank = partial(self._with_novelty, rank, novelty)
        if filters.new_share:
            rank = partial(_with_new_items, rank, filters.new_share)
        lists = self._filtered(rank, asked, k, filters)
        if not fall_back:
            return self.catalogue.table(*lists, user=asked.names)
        source = np.where(asked.users.log.pairs.degree.numpy() > 0, "model", "popular")
        return self.catalogue.table(*lists, user=asked.names, source=source)

    def similar_items(
        self, ids: Any, k: int, filters: ListOptions, progress: bool
    ) -> pd.DataFrame:
        if ids is None:  # Nothing is known of a cold item without content.
            is_known = ~self.model.is_cold | (self.model.content is not None)
            items = is_known.nonzero()[:, 0].numpy()
        else:
            items = self.catalogue.require("item", as_ids("item", ids)).numpy()
        size = (len(items), self.model.log.size[1])
        names = self.catalogue.item_ids[items]
        alone = self.model.new_users(Log.of(np.arange(len(items)), items, size))
        rank = partial(self.model.similar_items, progress=progress)
        lists = self._filtered(rank, RequestUsers(names, alone), k, filters, "item")
        if ids is not None and is_one_id(ids):
            return self.catalogue.table(*lists)
        return self.catalogue.table(*lists, query=names)

    def explain(self, users: Users, item: Any) -> pd.DataFrame:
        items = self.catalogue.require("item", as_ids("item", item))
        if len(users) != 1 or len(items) != 1:
            raise InputError(
                "An explanation is for one user and one item; ask for each"
            )
        parts = self.model.contributions(users, int(items))
        parts, order = parts.sort(descending=True, stable=True)
        table = self.catalogue.table(users.history.col[order][None], parts[None])
        return table.rename(columns={"score": "contribution"})

    @cached_property
    def time_span(self) -> TimeSpan | None:
        if self.model.log.time is None or self.model.log.is_row_order:
            return None
        return TimeSpan(self.model.log, self.reading)

    @cached_property
    def _item_degree(self) -> torch.Tensor:
        return self.model.log.liked.popularity()

    @cached_property
    def _has_history(self) -> np.ndarray:
        return (self.model.log.pairs.degree > 0).numpy()

    def _by_id(self, ids: Any, recent: Any, fall_back: bool) -> RequestUsers:
        given = None
        if recent is not None:
            if not requests.is_by_name(recent):
                raise InputError(
                    f"{argument('recent')} must map users to their items, or be a "
                    "frame of pairs"
                )
            given = self._read("recent", recent)
        names, found = self._find_users(ids, given, fall_back)
        left_out = self.left_out.of_users(names, found) if self.left_out else None
        if given is not None:
            owners = given.names
            given, rows, strays = requests.in_rows(
                self.catalogue, given, list(names), "user"
            )
            self.known("user").check("recent", owners, strays, strict=False)
            latest = given.as_log(self.model).select(rows)
            users = requests.with_stored(self.model, found, latest)
            if given.left_out is not None:
                left_out = union(left_out, given.left_out.select(rows)[0])
        elif (found >= 0).all():
            users = self.model.users(torch.from_numpy(found))
        else:
            users = requests.with_stored(self.model, found, None)
        if not fall_back and (name := _first_without_items(names, users)) is not None:
            raise InputError(
                f"The user {name!r} has no interactions. {_unknown_user_advice()}"
            )
        return RequestUsers(names, users, left_out)

    def _find_users(
        self, ids: Any, recent: requests.Histories | None, fall_back: bool
    ) -> tuple[Any, np.ndarray]:
        """The names for the lists, and their positions; -1 for unknown users."""
        catalogue = self.catalogue
        if ids is None:
            found = np.flatnonzero(self._has_history | fall_back)
            if recent is None:
                return catalogue.user_ids.array.take(found), found
            is_listed = np.isin(catalogue.find("user", recent.names), found)
            others = compress(recent.names, ~is_listed)
            ids = [*catalogue.user_ids[found].tolist(), *others]
        ids = as_ids("users", ids)
        if fall_back:
            found = catalogue.find("user", ids)
        else:
            found = catalogue.require("user", ids, _unknown_user_advice()).numpy()
        names = catalogue.user_ids.array.take(found)
        if (found < 0).any():
            each = zip(names, found, ids, strict=True)
            mixed = [name if at >= 0 else asked for name, at, asked in each]
            names = pd.Index(mixed).array
        return names, found

    def _by_history(self, history: Any, fall_back: bool) -> RequestUsers:
        if requests.is_by_name(history):
            given = self._read("history", history)
            self._warn_of_namesakes(given.names)
        else:
            given = self._read("history", {_NEW_USER: as_ids("history", history)})
        names = pd.Index(given.names, tupleize_cols=False).array
        users = self.model.new_users(given.as_log(self.model))
        if not fall_back and (name := _first_without_items(names, users)) is not None:
            raise InputError(
                f"The history of {name!r} holds no item that the model knows, or none "
                "that passes its filters; its items look like "
                f"{self.catalogue.item_ids[:3].tolist()}. Pass such items, or "
                + _popular_advice()
            )
        seen = given.left_out
        if self.model.log.meaning.targets:  # A session has seen what it only viewed.
            seen = union(seen, users.whole.pairs)
        return RequestUsers(names, users, seen)

    def _read(self, name: str, value: Any) -> requests.Histories:
        given = requests.read_item_lists(
            self.catalogue, name, value, self.reading, self.model.log.meaning
        )
        if given.time is None or self.time_span is None:
            return given
        return replace(given, time=self.time_span.without_other_units(given.time, name))

    def _warn_of_namesakes(self, names: list[Any]) -> None:
        namesakes = list(compress(names, self.catalogue.find("user", names) >= 0))
        if namesakes:
            warnings.warn(
                f"{len(namesakes):,} of the sessions' names, such as "
                f"{namesakes[0]!r}, are also the ids of users. A session is served "
                "from its own items alone; to add items to a user's history, pass "
                f"{argument('recent')}",
                stacklevel=5,
            )

    def _with_novelty(
        self, rank: Rank, novelty: float, users: Users, k: int, rules: Rules
    ) -> Lists:
        deep = rank(users, novelty_depth(k), rules)[0]
        return favour_novel(deep, self._item_degree, novelty, k)

    def _filtered(
        self,
        rank: Rank,
        asked: RequestUsers,
        k: int,
        filters: ListOptions,
        role: str = "user",
    ) -> Lists:
        check_integer("k", k)
        catalogue, cap = self.catalogue, filters.max_per_category
        rules = Rules()
        if filters.allow is not None or filters.block is not None:
            known = self.known("user"), self.known("item"), self.known(role)
            reader = RuleReader(catalogue, *known, asked.names, self.model.device)
            rules = reader.rules(filters.allow, filters.block)
        rules = replace(rules, exclude_seen=filters.exclude_seen)
        if catalogue.is_available is not None:
            is_open = torch.from_numpy(catalogue.is_available).to(self.model.device)
            items = is_open.nonzero()[:, 0] if rules.items is None else rules.items
            rules = replace(rules, items=items[is_open[items]])
        users = asked.users
        if filters.exclude_seen and asked.left_out is not None:
            rules = rules.blocking(asked.left_out.to(self.model.device))
        if cap is None:
            if filters.categories is not None:
                raise InputError(
                    f"{argument('categories')} has no effect; pass "
                    f"{argument('max_per_category')}"
                )
            return rank(users, k, rules)
        check_integer("max_per_category", cap)
        if filters.categories is not None:
            from torch_geometric_cagcn.data.read.items import read_item_sources

            bare = Catalogue(catalogue.user_ids, catalogue.item_ids)
            given = read_item_sources(
                {"categories": filters.categories}, ReadingProfile()
            )
            catalogue = bare.with_items("categories", given["categories"])
        k = min(k, len(catalogue.item_ids))
        return _capped(rank, users, k, rules, catalogue.item_categories, cap, 4 * k)


def _first_without_items(names: Any, users: Users) -> Any:
    empty = np.flatnonzero(users.whole.pairs.degree.numpy() == 0)
    return names[empty[:1]].tolist()[0] if len(empty) else None


def _with_new_items(
    rank: Rank, share: float, users: Users, k: int, rules: Rules
) -> Lists:
    best = _on_cpu(rank(users, k, rules))
    new = _on_cpu(rank(users, k, replace(rules, exclude_seen=True)))
    is_own = find_entries(users.whole.seen, best[0])[1]
    return with_new_share(best, new, is_own, share)


def _capped(
    rank: Rank,
    users: Users,
    k: int,
    rules: Rules,
    categories: Csr,
    cap: int,
    depth: int,
) -> Lists:
    """Looks ever deeper into the lists of those whom the cap leaves short."""
    parts = []
    for positions in torch.arange(len(users)).split(max(2**22 // depth, 1)):
        some, own = users.select(positions), rules.select(positions)
        deep = _on_cpu(rank(some, depth, own))
        items, scores = capped(deep, categories, cap)
        items, scores = items[:, :k].clone(), scores[:, :k].clone()
        short = ((items[:, -1] < 0) & (deep[0][:, -1] >= 0)).nonzero()[:, 0]
        if len(short) and depth < categories.num_rows:
            some, own = some.select(short), own.select(short)
            items[short], scores[short] = _capped(
                rank, some, k, own, categories, cap, 8 * depth
            )
        parts.append((items, scores))
    return concatenated(parts)


def _on_cpu(lists: Lists) -> Lists:
    items, scores = lists
    return items.cpu(), scores.cpu()


def _popular_advice() -> str:
    return f"ask for what is popular with {argument_with('unknown', 'popular')}"


def _unknown_user_advice() -> str:
    return f"For a new user, pass {argument('history')}, or {_popular_advice()}"

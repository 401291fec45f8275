"""Answering questions in ids, from a fitted model."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.errors import InputError, check_integer, check_number
from torch_geometric_cagcn.ops.novelty import favour_novel, novelty_depth
from torch_geometric_cagcn.recommender import requests
from torch_geometric_cagcn.recommender.catalogue import Catalogue, as_ids, is_one_id
from torch_geometric_cagcn.recommender.log import Log
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.rules import Rules, capped
from torch_geometric_cagcn.recommender.scorers.base import Lists
from torch_geometric_cagcn.recommender.users import Users

_NEW_USER = "new"
_POPULAR = "ask for what is popular with unknown='popular'"
_UNKNOWN_USER = f"For a new user, pass 'history', or {_POPULAR}"

Rank = Callable[[Users, int, Rules], Lists]

if hasattr(os, "register_at_fork"):
    # torch's OpenMP threads do not survive a fork, and a child would wait for them
    # forever. `DataLoader` gives its workers one thread for the same reason.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


@dataclass(frozen=True)
class ListOptions:
    """The arguments that narrow a list, as :meth:`Recommender.recommend` takes them."""

    allow: Any = None
    block: Any = None
    categories: Any = None
    max_per_category: int | None = None
    exclude_seen: bool = True


@dataclass(frozen=True, eq=False)
class Service:
    """No request changes what another gets, so threads can share it."""

    model: Model
    catalogue: Catalogue

    def recommend(
        self,
        ids: Any,
        history: Any,
        k: int,
        filters: ListOptions,
        novelty: float,
        fall_back: bool,
        progress: bool,
    ) -> pd.DataFrame:
        if history is None:
            names, users = self._by_id(ids, fall_back)
        elif ids is None:
            names, users = self._by_history(history, fall_back)
        else:
            raise InputError(
                "Pass either 'users' or 'history'; a known user brings their latest "
                "items as history={user: items}"
            )
        check_number("novelty", novelty)
        rank: Any = self._with_fallback if fall_back else self.model.recommend
        rank = partial(rank, progress=progress)
        if novelty:
            rank = partial(self._with_novelty, rank, novelty)
        lists = self._filtered(rank, users, names, k, filters)
        if not fall_back:
            return self.catalogue.table(*lists, user=names)
        source = np.where(users.log.pairs.degree.numpy() > 0, "model", "popular")
        return self.catalogue.table(*lists, user=names, source=source)

    def similar_items(self, ids: Any, k: int, filters: ListOptions) -> pd.DataFrame:
        items = self.catalogue.require("item", as_ids("item", ids)).numpy()
        size, names = (
            (len(items), self.model.log.size[1]),
            self.catalogue.item_ids[items],
        )
        alone = self.model.strangers(Log.of(np.arange(len(items)), items, size))
        lists = self._filtered(
            self.model.similar_items, alone, names, k, filters, "item"
        )
        return self.catalogue.table(
            *lists, **{} if is_one_id(ids) else {"query": names}
        )

    def explain(self, user: Any, history: Any, item: Any) -> pd.DataFrame:
        if history is None:
            users = self._by_id(user, False)[1]
        else:
            users = self._by_history(history, False)[1]
        items = self.catalogue.require("item", as_ids("item", item))
        if len(users) != 1 or len(items) != 1:
            raise InputError(
                "An explanation is for one user and one item; ask for each"
            )
        parts = self.model.contributions(users, int(items))
        parts, order = parts.sort(descending=True, stable=True)
        table = self.catalogue.table(users.history.col[order][None], parts[None])
        return table.rename(columns={"score": "contribution"})

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        if (scorer := self.model.embeddings) is None:
            raise InputError("This model has no embeddings; train with blend=0")
        users, items, ids = scorer.user_table, scorer.item_table, self.catalogue
        return (
            pd.DataFrame(users.cpu().numpy(), ids.user_ids.rename("user"), copy=True),
            pd.DataFrame(items.cpu().numpy(), ids.item_ids.rename("item"), copy=True),
        )

    @cached_property
    def _has_history(self) -> np.ndarray:
        return (self.model.log.pairs.degree > 0).numpy()

    def _by_id(self, ids: Any, fall_back: bool) -> tuple[Any, Users]:
        catalogue = self.catalogue
        if ids is None:
            found = np.flatnonzero(self._has_history | fall_back)
        elif fall_back:
            found = catalogue.find("user", ids := as_ids("users", ids))
        else:
            found = catalogue.require(
                "user", as_ids("users", ids), _UNKNOWN_USER
            ).numpy()
            for position in found[~self._has_history[found]][:1]:
                name = catalogue.user_ids[position]
                raise InputError(
                    f"The user {name!r} has no interactions. {_UNKNOWN_USER}"
                )
        names = catalogue.user_ids.array.take(found)
        if (found >= 0).all():
            return names, self.model.users(torch.from_numpy(found))
        mixed = [
            n if at >= 0 else i for n, at, i in zip(names, found, ids, strict=True)
        ]
        nothing = requests.ItemsByName(mixed, found[:0], found[:0])
        return pd.Index(mixed).array, requests.with_histories(
            self.model, catalogue, nothing
        )

    def _by_history(self, history: Any, fall_back: bool) -> tuple[Any, Users]:
        if requests.is_by_name(history):
            given = requests.items_by_name(self.catalogue, "history", history)
            names = given.names
        else:
            items = as_ids("history", history)
            given = requests.items_by_name(self.catalogue, "history", {"": items})
            # No id is an empty text, so this is nobody whom the model knows.
            names = [_NEW_USER]
        users = requests.with_histories(self.model, self.catalogue, given)
        for place in (users.log.pairs.degree == 0).nonzero()[: 1 - fall_back, 0]:
            raise InputError(
                f"The history of {names[place]!r} holds no item that the model knows; "
                f"its items look like {self.catalogue.item_ids[:3].tolist()}. Pass "
                f"such items, or {_POPULAR}"
            )
        return pd.Index(names, tupleize_cols=False).array, users

    def _with_fallback(
        self, users: Users, k: int, rules: Rules, progress: bool
    ) -> Lists:
        is_served, parts, order = users.log.pairs.degree > 0, [], []
        for model, is_in in (self.model, is_served), (self.model.fallback, ~is_served):
            order.append(positions := is_in.nonzero()[:, 0])
            some = users.select(positions), k, rules.select(positions)
            parts.append(model.recommend(*some, progress and model is self.model))
        back = torch.cat(order).argsort()
        items, scores = (
            torch.cat(each).cpu()[back] for each in zip(*parts, strict=True)
        )
        return items, scores

    def _with_novelty(
        self, rank: Rank, novelty: float, users: Users, k: int, rules: Rules
    ) -> Lists:
        deep = rank(users, novelty_depth(k), rules)[0]
        return favour_novel(deep, self.model.graph.transposed[0].degree, novelty, k)

    def _filtered(
        self,
        rank: Rank,
        users: Users,
        names: Any,
        k: int,
        filters: ListOptions,
        role: str = "user",
    ) -> Lists:
        check_integer("k", k)
        catalogue, cap = self.catalogue, filters.max_per_category
        lists = {"allow": filters.allow, "block": filters.block}
        rules = requests.rules_for(self.model, catalogue, names, role, **lists)
        rules = replace(rules, exclude_seen=filters.exclude_seen)
        if cap is None:
            if filters.categories is not None:
                raise InputError("'categories' has no effect; pass 'max_per_category'")
            return rank(users, k, rules)
        check_integer("max_per_category", cap)
        if filters.categories is not None:
            bare = Catalogue(catalogue.user_ids, catalogue.item_ids)
            catalogue = bare.labelled(categories=filters.categories)
        k = min(k, len(catalogue.item_ids))
        return _capped(rank, users, k, rules, catalogue.category_codes, cap, 4 * k)


def _capped(
    rank: Rank,
    users: Users,
    k: int,
    rules: Rules,
    category: torch.Tensor,
    cap: int,
    depth: int,
) -> Lists:
    """Looks ever deeper into the lists of those whom the cap leaves short."""
    parts = []
    for positions in torch.arange(len(users)).split(max(2**22 // depth, 1)):
        some, own = users.select(positions), rules.select(positions)
        deep = [each.cpu() for each in rank(some, depth, own)]
        items, scores = (
            t[:, :k].clone() for t in capped((deep[0], deep[1]), category, cap)
        )
        short = ((items[:, -1] < 0) & (deep[0][:, -1] >= 0)).nonzero()[:, 0]
        if len(short) and depth < len(category):
            items[short], scores[short] = _capped(
                rank, some.select(short), k, own.select(short), category, cap, 8 * depth
            )
        parts.append((items, scores))
    return torch.cat([p[0] for p in parts]), torch.cat([p[1] for p in parts])

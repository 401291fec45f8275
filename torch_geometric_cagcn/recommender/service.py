"""Answering questions in ids, from a finished model."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from torch_geometric_cagcn.data import Interactions, align
from torch_geometric_cagcn.errors import InputError, check_integer
from torch_geometric_cagcn.metrics import ranking_metrics
from torch_geometric_cagcn.nn.ranker import Users
from torch_geometric_cagcn.ops.csr import Csr
from torch_geometric_cagcn.recommender.catalogue import Catalogue, as_list
from torch_geometric_cagcn.recommender.model_file import moved
from torch_geometric_cagcn.recommender.splitting import labelled
from torch_geometric_cagcn.training.scoring import lists_for_test
from torch_geometric_cagcn.training.trained import Trained

_UNKNOWN_USER = (
    "Give a new user's items as their history (--history), or ask for popular items "
    "(--unknown popular)"
)


class Service:
    """Lists for known users are ranked on ``device``; all else is quick on the CPU."""

    def __init__(
        self, trained: Trained, catalogue: Catalogue, device: torch.device
    ) -> None:
        self.catalogue = catalogue
        self.trained = moved(trained, torch.device("cpu"))
        self._on_device = moved(trained, device)
        self._has_history = (self.trained.seen.degree > 0).numpy()

    def candidates(self, allow: Any, block: Any) -> Tensor | None:
        if allow is None and block is None:
            return None
        is_open = torch.full((len(self.catalogue.item_ids),), allow is None)
        if allow is not None:
            is_open[self._known_items(allow, "allow list")] = True
        if block is not None:
            is_open[self._known_items(block, "block list")] = False
        return is_open.nonzero().flatten()

    def recommend(
        self, users: Any, rules: dict[str, Any], fall_back: bool
    ) -> pd.DataFrame:
        ids, ranker = self.catalogue.user_ids, self._on_device.ranker
        rules = self._bounded(rules)
        if users is None:
            found = np.flatnonzero(self._has_history | fall_back)
        else:
            users = as_list(users)
            found = (
                self.catalogue.find("user", users) if fall_back else self._users(users)
            )
        is_served = (found >= 0) & self._has_history[found]
        lists = [
            t.cpu()
            for t in ranker.recommend(torch.from_numpy(found[is_served]), **rules)
        ]
        names = ids.array.take(found)
        if not fall_back:
            return self.catalogue.table(*lists, user=names)

        if (found < 0).any():
            mixed = [
                name if at >= 0 else user
                for name, at, user in zip(names, found, users, strict=True)
            ]
            names = pd.Index(mixed).array
        nobody = Csr(
            torch.zeros(2, dtype=torch.long),
            torch.empty(0).int(),
            self.trained.seen.num_cols,
        )
        popular = self.trained.by_popularity(nobody).recommend(**rules)
        items, scores = (part.repeat(len(found), 1) for part in popular)
        served = torch.from_numpy(is_served)
        items[served], scores[served] = lists
        source = np.where(is_served, "model", "popular")
        return self.catalogue.table(items, scores, user=names, source=source)

    def recommend_new(self, history: Any, rules: dict[str, Any]) -> pd.DataFrame:
        ranker = self.trained.ranker.for_users(self._new_user(history)[0])
        lists = ranker.recommend(**self._bounded(rules))
        return self.catalogue.table(*lists, user=np.array(["new"]))

    def similar_items(self, item: Any, k: int) -> pd.DataFrame:
        k = min(k, len(self.catalogue.item_ids))
        return self.catalogue.table(*self.trained.similar_items(self._item(item), k))

    def explain(self, user: Any, history: Any, item: Any) -> pd.DataFrame:
        if history is None:
            who, weight = self.trained.known_user(int(self._users([user])[0]))
        else:
            who, weight = self._new_user(history)
        parts = self.trained.contributions(who, weight, self._item(item))
        parts, order = parts.sort(descending=True, stable=True)
        table = self.catalogue.table(who.history.col[order][None], parts[None])
        return table.rename(columns={"score": "contribution"})

    def evaluate(
        self, held_out: Interactions, k: int | Iterable[int], progress: bool
    ) -> dict[str, float]:
        cut_offs = as_list(k)
        for cut_off in cut_offs or [0]:
            check_integer("k", cut_off)
        seen, ids = self.trained.seen, self.catalogue
        edges = torch.stack([seen.row, seen.col]).numpy()
        test = labelled(
            *align(Interactions(ids.user_ids, ids.item_ids, edges), held_out)
        )
        lists = lists_for_test(self._on_device, test, max(cut_offs), progress=progress)
        return ranking_metrics(lists["model"], test, cut_offs).mean()

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        ranker, ids = self.trained.ranker, self.catalogue
        if ranker.users.embedding is None or ranker.item_embedding is None:
            raise InputError(
                "This model scores by paths alone and has no embeddings; train with "
                "blend=0 (--blend 0)"
            )
        return (
            pd.DataFrame(
                ranker.users.embedding.numpy(), ids.user_ids.rename("user"), copy=True
            ),
            pd.DataFrame(
                ranker.item_embedding.numpy(), ids.item_ids.rename("item"), copy=True
            ),
        )

    def _bounded(self, rules: dict[str, Any]) -> dict[str, Any]:
        check_integer("k", rules["k"])
        return rules | {"k": min(rules["k"], len(self.catalogue.item_ids))}

    def _users(self, ids: Any) -> np.ndarray:
        found = self.catalogue.require("user", ids, _UNKNOWN_USER).numpy()
        for position in found[~self._has_history[found]][:1]:
            name = self.catalogue.user_ids[position]
            raise InputError(f"The user {name!r} has no interactions. {_UNKNOWN_USER}")
        return found

    def _item(self, item: Any) -> int:
        return int(self.catalogue.require("item", [item]))

    def _new_user(self, history: Any) -> tuple[Users, Tensor | None]:
        items = self._known_items(history, "history")
        if not len(items):
            raise InputError(
                "The history holds no item that the model knows; its items look like "
                f"{self.catalogue.item_ids[:3].tolist()}"
            )
        return self.trained.new_user(items)

    def _known_items(self, ids: Any, name: str) -> Tensor:
        ids = as_list(ids)
        found = self.catalogue.find("item", ids)
        if len(missing := np.flatnonzero(found < 0)):
            warnings.warn(
                f"The model does not know {len(missing):,} of the {len(found):,} items "
                f"in the {name}, such as {ids[missing[0]]!r}; they are left out",
                stacklevel=4,
            )
        return torch.from_numpy(found[found >= 0])

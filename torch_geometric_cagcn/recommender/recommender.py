"""The recommender's public face, which hands the work to the files beside it."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import torch
from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data import Interactions
from torch_geometric_cagcn.errors import InputError, check_choice, check_integer
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.recommender import fitting, model_file
from torch_geometric_cagcn.recommender.catalogue import Catalogue
from torch_geometric_cagcn.recommender.service import Service
from torch_geometric_cagcn.recommender.splitting import make_splits
from torch_geometric_cagcn.training import Settings
from torch_geometric_cagcn.training.distributed import job_type
from torch_geometric_cagcn.training.presets import make_settings
from torch_geometric_cagcn.training.state import History
from torch_geometric_cagcn.training.trained import Trained

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis import Audit

PathLike = str | os.PathLike[str]

_PUBLISHED_NOTE = (
    "Published protocol: negatives avoided the test items, and the best epoch was "
    "picked on the test data. These scores are optimistic."
)


class Recommender:
    r"""Trains on a table of interactions, and recommends in its ids.

    Args:
        preset (str, optional): A key of :obj:`training.PRESETS`.
            (default: :obj:`"default"`)
        device (str, optional): Where to train and rank. (default: :obj:`"cpu"`)
        progress (bool, optional): Whether to show progress bars.
            (default: on a terminal)
        **settings: Any field of :class:`training.Settings`. What is given here is not
            tuned.

    Attributes:
        settings (Settings): After :meth:`fit`, the settings that it chose.
        metrics (dict): The scores that :meth:`fit` measured.
        history (list): The training curve of the chosen embeddings.
    """

    def __init__(
        self,
        preset: str = "default",
        *,
        device: str | torch.device = "cpu",
        progress: bool | None = None,
        **settings: Any,
    ) -> None:
        self.settings: Settings = make_settings(preset, **settings)
        self.device = fitting.as_device(device)
        self.progress = on_terminal() if progress is None else progress
        self.metrics: dict[str, Any] = {}
        self.history: History = []
        self._asked = self.settings
        self._fitted: Service | None = None
        self._audit: Callable[..., Audit] | None = None

    def fit(
        self,
        interactions: Any,
        *,
        test: Any = None,
        val: Any = None,
        test_size: float = 0.0,
        split: str = "random",
        titles: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        distributed: bool = False,
        **reading: Any,
    ) -> Self:
        r"""Chooses settings on validation data, and then trains on all interactions.

        After a :class:`KeyboardInterrupt` the best model so far is ready for use.

        Args:
            interactions: What :func:`data.read_interactions` takes, or a
                :class:`~torch_geometric.data.HeteroData`.
            test (optional): Interactions to score on. The model never learns them.
            val (optional): Validation interactions. (default: cut from the others)
            test_size (float, optional): Without :obj:`test`, the share to hold out for
                a score. The final model learns it too. (default: :obj:`0.0`)
            split (str, optional): Holds out at :obj:`"random"` for each user, by
                :obj:`"time"`, each user's :obj:`"last"` item, or their last share in
                the :obj:`"order"` of the rows.
                (default: :obj:`"random"`)
            titles (optional): A file, frame or mapping of item titles, to show by ids.
            checkpoint (str, optional): A file in which to keep the work so far.
            resume (bool, optional): Whether to go on from :obj:`checkpoint`, to the
                result of an unbroken run. (default: :obj:`False`)
            distributed (bool, optional): Whether to share the work with the other ranks
                of :obj:`torch.distributed`, which all make this same call.
                (default: :obj:`False`)
            **reading: Options of :func:`data.read_interactions`.
        """
        if resume and checkpoint is None:
            raise InputError("'resume' needs the path of a 'checkpoint'")
        reading["progress"] = self.progress
        is_ordered = {"in_order": True} if split == "order" else {}
        train, val, test = fitting.as_splits(
            interactions, val, test, **reading | is_ordered
        )
        splits, known, tested = make_splits(
            train, val, test, split, test_size, self._asked
        )
        names = fitting.titles_of(known.item_ids, titles)
        catalogue = Catalogue(known.user_ids, known.item_ids, names)
        path = None if checkpoint is None else Path(checkpoint)
        job = job_type(distributed)(
            splits, self._asked, self.device, path, self.progress
        )
        try:
            trained, choice, lists = job.run(resume)
        except KeyboardInterrupt:
            if best := job.best_so_far():
                self._adopt(best, catalogue, {"interrupted": True})
            raise

        scores = {}
        if splits.test is not None:
            scores = fitting.summarise(lists, splits.test, self._asked.k)
        facts = {"protocol": self._asked.protocol, "validation": choice.scores}
        self._adopt(trained, catalogue, scores | facts)
        self.history = choice.history
        if splits.test is not None:
            self._audit = partial(_audit, splits.test, lists, tested, self.history)
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 20,
        *,
        history: Iterable[Any] | None = None,
        exclude_seen: bool = True,
        allow: Iterable[Any] | None = None,
        block: Iterable[Any] | None = None,
        unknown: str = "error",
    ) -> pd.DataFrame:
        r"""The best items, as the columns :obj:`user, item, rank, score`.

        Args:
            users (optional): One id or several. (default: all users)
            k (int, optional): The most items for each. (default: :obj:`20`)
            history (optional): In place of :obj:`users`, the items of one new user,
                who is called :obj:`"new"`.
            exclude_seen (bool, optional): Whether to hide a user's own items.
                (default: :obj:`True`)
            allow (optional): The only items to choose from.
            block (optional): Items to leave out.
            unknown (str, optional): An unknown user is an :obj:`"error"`, or gets
                :obj:`"popular"` items, marked in a column :obj:`source`.
                (default: :obj:`"error"`)
        """
        check_choice("unknown", unknown, ("error", "popular"))
        service = self._service
        rules = {"dst_index": service.candidates(allow, block), "k": k}
        rules |= {"exclude_seen": exclude_seen, "progress": self.progress}
        if history is None:
            return service.recommend(users, rules, unknown == "popular")
        if users is not None:
            raise InputError("Pass either 'users', or the 'history' of a new user")
        return service.recommend_new(history, rules)

    def similar_items(self, item: Any, k: int = 20) -> pd.DataFrame:
        r"""The items nearest to :obj:`item`, as the columns :obj:`item, rank, score`:
        by the cosine of their embeddings or, in a model without any, by path score.
        """
        check_integer("k", k)
        return self._service.similar_items(item, k)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        k: int | None = 5,
        *,
        history: Iterable[Any] | None = None,
    ) -> pd.DataFrame:
        r"""The :obj:`k` items of the user's history that add most to the score of
        :obj:`item`, as the columns :obj:`item, rank, contribution`.

        All contributions (:obj:`k=None`) add up to the score, less the part of the
        user's own embedding row. A new user, given by :obj:`history`, has no such row.
        """
        check_integer("k", 1 if k is None else k)
        if item is None or (user is None) == (history is None):
            raise InputError("Pass an 'item', and either a 'user' or a 'history'")
        return self._service.explain(user, history, item)[:k]

    def evaluate(
        self, test: Any, k: int | Iterable[int] = 20, **reading: Any
    ) -> dict[str, float]:
        r"""The mean scores on interactions that the model has not seen, under keys such
        as :obj:`"recall@20"`. Unknown users are scored on popular items.
        """
        held_out = fitting.as_held_out(test, **{"progress": self.progress} | reading)
        return self._service.evaluate(held_out, k, self.progress)

    def audit(self) -> "Audit":
        r"""The degree audit of the test lists of :meth:`fit`."""
        if self._audit is None:
            raise InputError(
                "There are no test lists; fit with 'test' or 'test_size', or pass the "
                "model to 'analysis.audit'"
            )
        note = _PUBLISHED_NOTE if self.settings.protocol == "published" else ""
        return self._audit(k=self.settings.k, note=note, progress=self.progress)

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        r"""The final embeddings of users and of items, with ids as the index. Their
        inner products are the model's scores, unless it blends in paths.
        """
        frames = self._service.embeddings()
        if self.settings.blend > 0:
            warnings.warn(
                "This model blends embeddings with a path score, so they give only "
                "their part of its scores; train with blend=0 for embeddings that "
                "give them whole",
                stacklevel=2,
            )
        return frames

    @property
    def user_ids(self) -> pd.Index:
        return self._service.catalogue.user_ids

    @property
    def item_ids(self) -> pd.Index:
        return self._service.catalogue.item_ids

    @property
    def is_fitted(self) -> bool:
        return self._fitted is not None

    def save(self, path: PathLike) -> None:
        r"""Writes one file: :obj:`path`, or :obj:`model.safetensors` in that folder."""
        service, file = self._service, model_file.locate(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        model_file.save(file, service.trained, service.catalogue, self.metrics)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "cpu",
        progress: bool | None = None,
    ) -> Self:
        r"""Opens a file, or a folder, that :meth:`save` or :obj:`cagcn train` wrote."""
        trained, catalogue, metrics = model_file.load(model_file.locate(path))
        settings: dict[str, Any] = asdict(trained.settings) | {"stop_epoch": None}
        self = cls(device=device, progress=progress, **settings)
        self._adopt(trained, catalogue, metrics)
        return self

    def _adopt(
        self, trained: Trained, catalogue: Catalogue, metrics: dict[str, Any]
    ) -> None:
        self._fitted = Service(trained, catalogue, self.device)
        self.settings, self.metrics = trained.settings, metrics
        self.history, self._audit = [], None

    @property
    def _service(self) -> Service:
        if self._fitted is None:
            raise InputError("This recommender has no model yet; call 'fit' or 'load'")
        return self._fitted

    def __repr__(self) -> str:
        if not self.is_fitted:
            return "Recommender(not fitted)"
        return f"Recommender(users={len(self.user_ids)}, items={len(self.item_ids)})"


def _audit(
    test: HeteroData,
    lists: dict[str, torch.Tensor],
    names: Interactions,
    history: History,
    **options: Any,
) -> "Audit":
    from torch_geometric_cagcn.analysis import audit_split  # Serving needs no plots.

    ids = {"user_ids": names.user_ids, "item_ids": names.item_ids}
    return audit_split(test, lists, history=history, **ids, **options)

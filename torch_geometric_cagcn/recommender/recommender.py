"""The recommender's public face, which hands the work to the files beside it."""

import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import torch

from torch_geometric_cagcn.errors import InputError, check_choice, check_integer
from torch_geometric_cagcn.ops.backend import as_device
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.recommender import model_file
from torch_geometric_cagcn.recommender.catalogue import Catalogue, as_ids
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.service import ListOptions, Service
from torch_geometric_cagcn.recommender.tuning.presets import make_settings
from torch_geometric_cagcn.recommender.tuning.settings import Settings

# What only fitting needs is imported where it is used, since it brings in PyG.
if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis import Audit
    from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions

PathLike = str | os.PathLike[str]

# A fit replaces these by its outcome, so a saved model keeps what was asked for too.
_SEARCH_OPTIONS = ("tune", "rerank", "half_life", "num_neighbors")


class Recommender:
    r"""Trains on a table of interactions, and recommends in its ids.

    Args:
        preset (str, optional): A key of :obj:`training.PRESETS`.
            (default: :obj:`"default"`)
        device (str, optional): Where to train and rank. (default: :obj:`"cpu"`)
        progress (bool, optional): Whether to show progress bars.
            (default: on a terminal)
        module (torch.nn.Module or callable, optional): Your own model to train in
            place of the built-in scorers, as :class:`training.Trainer` takes it, or a
            function of the numbers of users and items that builds it.
        trainer_options (dict, optional): Further arguments for that trainer, such as
            :obj:`loss`.
        **settings: Any field of :class:`Settings`. What is given here is not tuned.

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
        module: Any = None,
        trainer_options: dict[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        if module is not None:
            if not callable(module):
                raise InputError(
                    "'module' must be a torch module, or a function that builds one "
                    f"(got {type(module).__name__!r})"
                )
            preset = "cagcn-star" if preset == "default" else preset
            settings["module_name"] = getattr(module, "__name__", type(module).__name__)
        elif trainer_options:
            raise InputError(
                "'trainer_options' are for a 'module' of your own; pass one"
            )
        self.settings: Settings = make_settings(preset, **settings)
        self.device = as_device(device)
        self.progress = on_terminal() if progress is None else progress
        self.metrics: dict[str, Any] = {}
        self.history: list[dict[str, float]] = []
        self._asked, self._own_code = self.settings, (module, trainer_options or {})
        self._fitted: Service | None = None
        self._audit: Callable[..., Audit] | None = None

    def fit(
        self,
        interactions: Any,
        *,
        test: Any = None,
        val: Any = None,
        test_size: float | None = 0.0,
        split: str = "auto",
        titles: Any = None,
        categories: Any = None,
        checkpoint: PathLike | None = None,
        resume: bool = False,
        distributed: bool = False,
        audit: bool = True,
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
                a score. The final model learns it too. :obj:`None` is a tenth if
                :obj:`"auto"` splits by time, and else a fifth. (default: :obj:`0.0`)
            split (str, optional): Holds out at :obj:`"random"` for each user, by
                :obj:`"time"`, each user's :obj:`"last"` item, or their last share in
                the :obj:`"order"` of the rows. :obj:`"auto"` splits as :obj:`val` or
                :obj:`test` was cut, or else by time if the times allow it.
                (default: :obj:`"auto"`)
            titles (optional): A file, frame or mapping of item titles, to show by ids.
            categories (optional): The same for categories, to cap them in lists.
            checkpoint (str, optional): A file in which to keep the work so far.
            resume (bool, optional): Whether to go on from :obj:`checkpoint`, to the
                result of an unbroken run. (default: :obj:`False`)
            distributed (bool, optional): Whether to share the work with the other ranks
                of :obj:`torch.distributed`, which all make this same call.
                (default: :obj:`False`)
            audit (bool, optional): Whether to keep the deep test lists that
                :meth:`audit` needs. (default: :obj:`True`)
            **reading: Options of :func:`data.read_interactions`.
        """
        from torch_geometric_cagcn.recommender import fitting

        options = fitting.shared_and_saved(
            replace(self._options(), audit=audit), distributed, checkpoint, resume
        )
        reading["progress"] = self.progress
        plan = fitting.plan(
            (interactions, val, test), reading, split, test_size, self._asked, options
        )
        del interactions, val, test  # The folds hold them, in far less memory.
        catalogue = plan.catalogue.labelled(titles, categories, reading.get("encoding"))
        try:
            model, metrics, history, tested = plan.job.run()
        except KeyboardInterrupt:
            if best := plan.job.best_so_far():
                self._adopt(best, catalogue, {"interrupted": True})
            raise
        self._adopt(model, catalogue, metrics)
        self.history = history
        self._audit = plan.audit(tested, history) if tested else None
        return self

    def update(
        self,
        interactions: Any,
        *,
        refit: bool = False,
        titles: Any = None,
        categories: Any = None,
        **reading: Any,
    ) -> Self:
        r"""Adds interactions, with any new users and items. Nothing is searched, and
        rows that the model has are skipped. Other threads can go on asking meanwhile.

        Args:
            interactions: What :meth:`fit` takes. It may have no rows, or be
                :obj:`None`.
            refit (bool, optional): Whether to train from the start, second stage
                included, with the model's settings. Otherwise the embeddings go on
                from where they were, and the second stage stays.
                (default: :obj:`False`)
            titles (optional): Titles to add or to change, as in :meth:`fit`.
            categories (optional): The same for categories.
            **reading: Options of :func:`data.read_interactions`.
        """
        from torch_geometric_cagcn.recommender import fitting, updating

        model, catalogue = self._service.model, self._service.catalogue
        log, rows = model.log, updating.read_rows(interactions, self._reading(reading))
        if rows is not None:
            repeats = self.settings.repeats
            log, catalogue = updating.with_rows(log, catalogue, rows, repeats)
        catalogue = catalogue.labelled(titles, categories, reading.get("encoding"))
        metrics, added = self.metrics, log.num_rows - model.log.num_rows
        if refit:
            sources = fitting.interactions_of(log, catalogue), None, None
            settings = replace(self.settings, protocol="clean")
            split = metrics.get("split", "random")
            if log.time is not None and split != "last":
                split = "order" if log.is_row_order else "auto"
            plan = fitting.plan(sources, {}, split, 0.0, settings, self._options())
            model, metrics = plan.job.run()[:2]
        elif added or log.size != model.log.size:
            model = updating.updated(model, log, self._options())
            metrics = metrics | {
                "rows_since_fit": metrics.get("rows_since_fit", 0) + added
            }
        self._adopt(model, catalogue, metrics)
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 20,
        *,
        history: Any = None,
        exclude_seen: bool | None = None,
        allow: Any = None,
        block: Any = None,
        max_per_category: int | None = None,
        categories: Any = None,
        novelty: float = 0.0,
        unknown: str = "error",
    ) -> pd.DataFrame:
        r"""The best items, as the columns :obj:`user, item, rank, score`.

        Args:
            users (optional): One id or several. (default: all users)
            k (int, optional): The most items for each. (default: :obj:`20`)
            history (optional): In place of :obj:`users`: the items of one new user,
                oldest first, who is called :obj:`"new"`; a mapping from names to such
                lists; or a frame of users, items and perhaps times. A name that the
                model knows keeps its stored items too.
            exclude_seen (bool, optional): Whether to hide a user's own items.
                (default: unless the model was fitted with :obj:`repeats`)
            allow (optional): The only items to choose from. A mapping or a frame of
                pairs limits just the users that it names; the key :obj:`None`, all.
            block (optional): Items to leave out, in the same forms.
            max_per_category (int, optional): The most items of one category in a list.
            categories (optional): A file, frame or mapping of the items' categories.
                (default: those given to :meth:`fit`)
            novelty (float, optional): Above 0, favours less popular items, as
                :func:`ops.favour_novel` does. (default: :obj:`0.0`)
            unknown (str, optional): An unknown user, or a history with no known item,
                is an :obj:`"error"`, or gets what is :obj:`"popular"` now, marked in a
                column :obj:`source`. (default: :obj:`"error"`)
        """
        check_choice("unknown", unknown, ("error", "popular"))
        hides = not self.settings.repeats if exclude_seen is None else exclude_seen
        filters = ListOptions(allow, block, categories, max_per_category, hides)
        return self._service.recommend(
            users, history, k, filters, novelty, unknown == "popular", self.progress
        )

    def similar_items(
        self,
        item: Any,
        k: int = 20,
        *,
        allow: Any = None,
        block: Any = None,
        max_per_category: int | None = None,
        categories: Any = None,
    ) -> pd.DataFrame:
        r"""The items nearest to :obj:`item`, as the columns :obj:`item, rank, score`:
        by the cosine of their embeddings or, in a model without any, by its scores.

        For a list of items, a first column :obj:`query` tells them apart. The filters
        are those of :meth:`recommend`, with items in the place of users.
        """
        filters = ListOptions(allow, block, categories, max_per_category)
        return self._service.similar_items(item, k, filters)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        k: int | None = 5,
        *,
        history: Any = None,
    ) -> pd.DataFrame:
        r"""The :obj:`k` items of the user's history that add most to the first stage's
        score of :obj:`item`, as the columns :obj:`item, rank, contribution`.

        That score decides whether the item is a candidate. All contributions
        (:obj:`k=None`) add up to it, less the parts of the user's own embedding row and
        of popularity. They do not explain how a second stage orders the candidates.
        """
        check_integer("k", 1 if k is None else k)
        if item is None or (user is None) == (history is None):
            raise InputError("Pass an 'item', and either a 'user' or a 'history'")
        return self._service.explain(user, history, item)[:k]

    def evaluate(
        self,
        test: Any,
        k: int | Iterable[int] = 20,
        *,
        repeats: bool | None = None,
        **reading: Any,
    ) -> dict[str, float]:
        r"""The mean scores on other interactions, under keys like :obj:`"recall@20"`.

        Unknown users are scored on what is popular now. A user's own items count with
        :obj:`repeats`, which is by default as in :meth:`fit`.
        """
        from torch_geometric_cagcn.recommender import evaluation, fitting

        cutoffs, model = as_ids("k", k), self._service.model
        for cutoff in cutoffs or [0]:
            check_integer("k", cutoff)
        reading = self._reading(reading)
        fold = fitting.fold_of(model.log, self._service.catalogue, test, **reading)
        repeats = self.settings.repeats if repeats is None else repeats
        return evaluation.mean_scores(model, fold, cutoffs, repeats, self.progress)

    def audit(self) -> "Audit":
        r"""The degree audit of the test lists of :meth:`fit`."""
        if self._audit is None:
            raise InputError(
                "There are no test lists; fit with 'test' or 'test_size' and with "
                "'audit', or pass the model to 'analysis.audit'"
            )
        return self._audit(progress=self.progress)

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        r"""The final embeddings of users and of items, with ids as the index. Their
        inner products are the model's scores, if it has no other part.
        """
        frames, model = self._service.embeddings(), self._service.model
        if len(model.scorers) > 1 or model.reranker is not None:
            warnings.warn(
                "This model has more than embeddings, so they give only their part of "
                "its scores; train with blend=0 for embeddings that give them whole",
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
        searched = {name: getattr(self._asked, name) for name in _SEARCH_OPTIONS}
        contents = service.model, service.catalogue, self.metrics, searched
        model_file.save(file, model_file.Contents(*contents))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "cpu",
        progress: bool | None = None,
    ) -> Self:
        r"""Opens a file, or a folder, that :meth:`save` or :obj:`cagcn train` wrote."""
        file = model_file.locate(path)
        saved = model_file.load(file, as_device(device))
        if saved.metrics.get("interrupted"):
            warnings.warn(
                f"'{file}' is the best model so far of a run that was interrupted, and "
                "may be poor; resume that run",
                stacklevel=2,
            )
        settings = asdict(saved.model.settings) | saved.searched
        settings["stop_epoch"] = None
        self = cls(device=device, progress=progress, **settings)
        self._adopt(saved.model, saved.catalogue, saved.metrics)
        return self

    def _adopt(
        self, model: Model, catalogue: Catalogue, metrics: dict[str, Any]
    ) -> None:
        self._fitted = Service(model, catalogue)
        self.settings, self.metrics = model.settings, metrics
        self.history, self._audit = [], None

    def _options(self) -> "JobOptions":
        from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions

        return JobOptions(self.device, self.progress, *self._own_code)

    def _reading(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"progress": self.progress} | options

    @property
    def _service(self) -> Service:
        if self._fitted is None:
            raise InputError("This recommender has no model yet; call 'fit' or 'load'")
        return self._fitted

    def __repr__(self) -> str:
        if not self.is_fitted:
            return "Recommender(not fitted)"
        return f"Recommender(users={len(self.user_ids)}, items={len(self.item_ids)})"

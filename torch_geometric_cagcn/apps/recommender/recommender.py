"""The recommender's public face, which hands the work to the files beside it."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
import torch

from torch_geometric_cagcn import data
from torch_geometric_cagcn.apps.recommender import model_file
from torch_geometric_cagcn.apps.recommender.fit.new_rows import RowCounts
from torch_geometric_cagcn.apps.recommender.folder import read_record, write_folder
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.serve import exporting, later_files
from torch_geometric_cagcn.apps.recommender.serve.catalogue import Catalogue, as_ids
from torch_geometric_cagcn.apps.recommender.serve.service import ListOptions, Service
from torch_geometric_cagcn.apps.recommender.state import Provenance, State
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.meaning import describe_reading
from torch_geometric_cagcn.data.profile import ReadingProfile, stated_profile
from torch_geometric_cagcn.errors import InputError, check_choice, check_integer
from torch_geometric_cagcn.ops.backend import as_device
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import HISTORY_FILE, MODEL, RUN_FILES
from torch_geometric_cagcn.storage.files import remove_leftovers
from torch_geometric_cagcn.storage.output_folder import OutputFolder, locked

# What only fitting needs is imported where it is used, since it brings in PyG.
if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit
    from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
    from torch_geometric_cagcn.apps.recommender.fit.updating import ModelUpdate
    from torch_geometric_cagcn.data import Interactions
    from torch_geometric_cagcn.data.summary import Summary

PathLike = str | os.PathLike[str]

# A fit replaces these by its outcome, so a saved model keeps what was asked for too.
_SEARCH_OPTIONS = (
    "tune",
    "rerank",
    "half_life",
    "num_neighbors",
    "content_share",
    "cold_weight",
)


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
        **settings: Any of the :doc:`settings </reference/settings>`. What is given
            here is not tuned.

    Attributes:
        settings (Settings): After :meth:`fit`, the settings that it chose.
        metrics (dict): The scores that :meth:`fit` measured.
        history (list): The training curve of the chosen embeddings.
        provenance (Provenance): How the data was read, and what a refit repeats.
        last_update (RowCounts): What became of the rows of the last :meth:`update`.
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
        self.provenance = Provenance()
        self.last_update = RowCounts()
        self._asked = self.settings
        self._module, self._trainer_options = module, trainer_options or {}
        self._fitted: State | None = None
        self._audit: Callable[..., Audit] | None = None
        # Of each file that this model was loaded from or saved to, as it was then.
        self._checksums: dict[Path, str | None] = {}

    def fit(
        self,
        interactions: Any,
        *,
        test: Any = None,
        val: Any = None,
        test_size: float | None = 0.0,
        split: str = "auto",
        profile: ReadingProfile | PathLike | None = None,
        ratings: str = "auto",
        target_events: str | Collection[str] | None = None,
        items: Any = None,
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
            profile (ReadingProfile or path, optional): What is stated of the data. All
                else is guessed, as :attr:`understanding` and :attr:`profile` then say.
            ratings (str, optional): :obj:`"ignore"` takes every row for a like, and
                :obj:`"amounts"` takes the ratings for quantities.
                (default: :obj:`"auto"`)
            target_events (str or list, optional): The kinds of event to predict, to
                score and to hide; :obj:`"*"` is all. The others are only learned from.
                (default: purchases if there are any, and else all)
            items (optional): A catalogue, as :func:`data.read_items` takes it. Its
                items can be recommended before anyone has had them.
            titles (optional): A file, frame or mapping of item titles, to show by ids.
            categories (optional): The same for categories, to cap them in lists.
            checkpoint (str, optional): A file in which to keep the work so far.
            resume (bool, optional): Whether to continue from :obj:`checkpoint`, to the
                result of an unbroken run. (default: :obj:`False`)
            distributed (bool, optional): Whether to share the work with the other ranks
                of :obj:`torch.distributed`, which all make this same call.
                (default: :obj:`False`)
            audit (bool, optional): Whether to keep the deep test lists that
                :meth:`audit` needs. (default: :obj:`True`)
            **reading: Options of :func:`data.read_interactions`.
        """
        from torch_geometric_cagcn.apps.recommender.fit import inputs, item_tables

        if items is None and reading.get("item_columns"):
            raise InputError(f"{argument('item_columns')} needs {argument('items')}")
        options = inputs.with_checkpoint_and_cluster(
            replace(self._options(), audit=audit), distributed, checkpoint, resume
        )
        # A refit has no test file, and holds out a slice in its place.
        share = test_size if test is None else None
        forgotten = self.provenance.forgotten
        reading |= {"profile": profile, "target_events": target_events or None}
        reading |= {
            "ratings": None if ratings == "auto" else ratings,
            "progress": self.progress,
        }
        if split == "order":
            reading["in_order"] = True
        sources = inputs.read_sources(
            (interactions, val, test), reading, forgotten, options.store
        )
        provenance = Provenance(sources[0].profile, split, share, audit, forgotten)
        given = stated_profile(reading)
        tables = {"items": items, "titles": titles, "categories": categories}
        catalogue = Catalogue(sources[0].user_ids, sources[0].item_ids)
        catalogue = item_tables.with_items(
            catalogue, tables, given, ReadingProfile(), forgotten
        )
        prepared = inputs.prepare_fit(
            sources, catalogue, split, test_size, self._asked, options
        )
        del interactions, val, test, sources  # The folds hold them, in far less memory.
        self._checksums = {}
        try:
            result = prepared.run(provenance)
        except KeyboardInterrupt:
            if best := prepared.job.best_so_far():
                self._adopt(prepared.state(best, provenance, {"interrupted": True}))
            raise
        self._adopt(*result)
        return self

    def update(
        self,
        interactions: Any = None,
        *,
        refit: bool = False,
        items: Any = None,
        titles: Any = None,
        categories: Any = None,
        check: bool = True,
        **reading: Any,
    ) -> Self:
        r"""Adds interactions, with any new users and items. Nothing is searched, and
        rows that the model has are skipped. Other threads can go on asking meanwhile.

        Args:
            interactions: What :meth:`fit` takes, which is read as that was. It may have
                no rows, or be :obj:`None`.
            refit (bool, optional): Whether to repeat the fit, second stage and test
                included, with the settings that it chose. Otherwise the embeddings go
                on from where they were, and the second stage stays.
                (default: :obj:`False`)
            items (optional): Items of the catalogue to add or to change.
            titles (optional): Titles to add or to change, as in :meth:`fit`.
            categories (optional): The same for categories.
            check (bool, optional): Whether to set aside a few rows whose times lie far
                from the model's, and to refuse many such rows, or foreign ids.
                (default: :obj:`True`)
            **reading: Options of :func:`data.read_interactions`, for these rows alone.
        """
        from torch_geometric_cagcn.apps.recommender.fit.updating import ModelUpdate

        update = ModelUpdate.of(self._state)
        rows = later_files.read_update(
            interactions, self.profile, progress=self.progress, **reading
        )
        given = stated_profile(reading)
        if items is None:  # Then new rows may bring the items that titles name.
            update = update.with_rows(rows, check)
        tables = {"items": items, "titles": titles, "categories": categories}
        update = update.with_items(tables, given, refit)
        if items is not None:
            update = update.with_rows(rows, check)
        self._apply(update, refit)
        self.last_update = update.counts
        return self

    def forget(
        self, users: Any = None, items: Any = None, *, refit: bool = False
    ) -> Self:
        r"""Takes users and items out of the model: their ids, rows, texts and
        embeddings. It keeps digests of the ids, to leave them out of later data.

        Args:
            users (optional): One id or several, or a frame or a :class:`~pathlib.Path`
                with a column of them. The model must know one, or have forgotten it.
            items (optional): The same, for items.
            refit (bool, optional): Whether to repeat the fit. Only that removes what
                they contributed to the other embeddings and the second stage.
                (default: :obj:`False`)
        """
        gone = self._listed("forget", users, items)
        if refit or gone - self.provenance.forgotten:
            self._forget(gone, refit)
        return self

    def restore(self, users: Any = None, items: Any = None) -> Self:
        r"""Lets later data bring back users and items that were forgotten. It takes
        them as :meth:`forget` does. Their rows return only with an update.
        """
        forgotten = self.provenance.forgotten - self._listed("restore", users, items)
        provenance = replace(self.provenance, forgotten=forgotten)
        self._adopt(
            replace(self._state, provenance=provenance), self.history, self._audit
        )
        return self

    def recommend(
        self,
        users: Any = None,
        k: int = 20,
        *,
        history: Any = None,
        recent: Any = None,
        exclude_seen: bool | None = None,
        allow: Any = None,
        block: Any = None,
        max_per_category: int | None = None,
        categories: Any = None,
        novelty: float = 0.0,
        new_share: float = 0.0,
        unknown: str = "error",
    ) -> pd.DataFrame:
        r"""The best items, as the columns :obj:`user, item, rank, score`.

        Args:
            users (optional): One id or several. (default: all users)
            k (int, optional): The most items for each. (default: :obj:`20`)
            history (optional): In place of :obj:`users`: the items of one new user,
                oldest first, who is called :obj:`"new"`; a mapping from names to such
                lists; or a frame of users, items and perhaps times. These are sessions,
                which never take on a user's stored items.
            recent (optional): The latest items of known users, as such a mapping or
                frame. They follow the stored ones, for this request alone.
            exclude_seen (bool, optional): Whether to hide a user's own items, and
                those that :obj:`min_rating` left out. Disliked ones are always hidden.
                (default: for a :obj:`history`, or in a model without :obj:`repeats`)
            allow (optional): The only items to choose from: ids, or a frame or a
                :class:`~pathlib.Path` with a column of them. A mapping or a table of
                pairs limits just the users that it names; the key :obj:`None`, all.
            block (optional): Items to leave out, in the same forms.
            max_per_category (int, optional): The most items of one category in a list.
            categories (optional): A file, frame or mapping of the items' categories.
                (default: those given to :meth:`fit`)
            novelty (float, optional): Above 0, favours less popular items, as
                :func:`ops.favour_novel` does. (default: :obj:`0.0`)
            new_share (float, optional): Where a user's own items are listed, the least
                share of a list that goes to others. (default: :obj:`0.0`)
            unknown (str, optional): An unknown user, or a history with no known item,
                is an :obj:`"error"`, or gets what is :obj:`"popular"` now, marked in a
                column :obj:`source`. (default: :obj:`"error"`)
        """
        check_choice("unknown", unknown, ("error", "popular"))
        if exclude_seen is None:
            exclude_seen = history is not None or not self.settings.repeats
        filters = ListOptions(
            allow, block, categories, max_per_category, exclude_seen, new_share
        )
        service, fall_back = self._service, unknown == "popular"
        asked = service.asked(users, recent, history, fall_back)
        return service.recommend(asked, k, filters, novelty, fall_back, self.progress)

    def similar_items(
        self,
        item: Any = None,
        k: int = 20,
        *,
        allow: Any = None,
        block: Any = None,
        max_per_category: int | None = None,
        categories: Any = None,
    ) -> pd.DataFrame:
        r"""The items nearest to :obj:`item`, as the columns :obj:`item, rank, score`:
        by the cosine of their embeddings or, in a model without any, by its scores.
        Those of an item that nobody has had are the nearest by content.

        For a list of items, or by default for all, a first column :obj:`query` tells
        them apart. The filters are those of :meth:`recommend`, with items for users.
        """
        filters = ListOptions(allow, block, categories, max_per_category)
        return self._service.similar_items(item, k, filters, self.progress)

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        k: int | None = 5,
        *,
        history: Any = None,
        recent: Any = None,
    ) -> pd.DataFrame:
        r"""The :obj:`k` items of the user's history that add most to the first stage's
        score of :obj:`item`, as the columns :obj:`item, rank, contribution`.

        That score decides whether the item is a candidate. All contributions
        (:obj:`k=None`) add up to it, less the parts of the user's own embedding row, of
        popularity and of dislikes. They do not explain a second stage's order.
        """
        check_integer("k", 1 if k is None else k)
        if item is None or (user is None) == (history is None):
            raise InputError(
                f"Pass an {argument('item')}, and either a {argument('user')} or a "
                f"{argument('history')}"
            )
        service = self._service
        asked = service.asked(user, recent, history, fall_back=False)
        return service.explain(asked.users, item)[:k]

    def evaluate(
        self,
        test: Any,
        k: int | Iterable[int] = 20,
        *,
        repeats: bool | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        r"""The mean scores on other interactions, under keys like :obj:`"recall@20"`.

        Each baseline's are under its name. :obj:`"known_users"` and :obj:`"new_users"`
        hold the same for those with and without a history, and their number as
        :obj:`"users"`. If there is nothing to score, only those two numbers are given.

        The rows are read as those of :meth:`fit` were, and what the model has learned
        is not scored. Unknown users are scored on what is popular now. A user's own
        items count with :obj:`repeats`, which is by default as in :meth:`fit`.
        """
        from torch_geometric_cagcn.apps.recommender.fit import evaluation, inputs

        cutoffs, service = as_ids("k", k), self._service
        for cutoff in cutoffs or [0]:  # An empty list is refused as 0 is.
            check_integer("k", cutoff)
        repeats = self.settings.repeats if repeats is None else repeats
        rows = later_files.read_test(
            test, self.profile, **{"progress": self.progress} | reading
        )
        model, left_out = service.model, service.left_out
        fold = inputs.fold_of(model.log, service.catalogue, rows, repeats)
        if fold is None:
            return {"known_users": {"users": 0}, "new_users": {"users": 0}}
        options: dict[str, Any] = {
            "left_out": left_out and left_out.of_own_users,
            "progress": self.progress,
        }
        graph = self._options().graph(model.log)
        models = {"model": model} | evaluation.baselines_of(
            model, graph, repeats, self.settings.repeat_half_life
        )
        lists = {
            name: evaluation.lists_for_test(
                each, fold, max(cutoffs), repeats, **options
            )
            for name, each in models.items()
        }
        return evaluation.score_test_lists(lists, fold, cutoffs, repeats)

    def audit(self) -> "Audit":
        r"""The degree audit of the test lists of :meth:`fit`."""
        if self._audit is None:
            raise InputError(
                f"There are no test lists; fit with {argument('test')} or "
                f"{argument('test_size')} and with {argument('audit')}, or pass the "
                "model to 'analysis.audit'"
            )
        audit, catalogue = self._audit(progress=self.progress), self._service.catalogue
        if catalogue.titles is not None:
            audit.titles = pd.Series(catalogue.titles, catalogue.item_ids.astype(str))
        return audit

    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        r"""The final embeddings of users and of items, with ids as the index. Their
        inner products are the model's scores, if it has no other part.
        """
        service, model = self._service, self._service.model
        frames = exporting.embedding_frames(model, service.catalogue)
        if len(model.blend.scorers) > 1 or model.second_stage is not None:
            warnings.warn(
                "This model has more than embeddings, so they give only their part of "
                f"its scores; train with {argument_with('blend', 0)} for embeddings "
                "that give them whole",
                stacklevel=2,
            )
        return frames

    def embedding_agreement(self) -> dict[str, float]:
        r"""The :obj:`"share"` of the model's top :obj:`"k"` that the inner products of
        :meth:`embeddings` give, measured on a sample of :obj:`"users"`.
        """
        return exporting.agreement(self._service.model)

    def interactions(self) -> "Interactions":
        r"""All rows that the model has learned."""
        return self._service.model.log.to_rows(self.user_ids, self.item_ids)

    @property
    def profile(self) -> ReadingProfile:
        r"""All that was stated or guessed of the data. Later files are held to it."""
        return self.provenance.reading

    @property
    def understanding(self) -> str:
        r"""One line on how the columns were taken, with the dislikes and what is
        unused.
        """
        log = self._service.model.log
        return describe_reading(self.profile, log.meaning, int(log.is_disliked.sum()))

    @property
    def user_ids(self) -> pd.Index:
        r"""The users that the model knows."""
        return self._service.catalogue.user_ids

    @property
    def item_ids(self) -> pd.Index:
        r"""The items that it can recommend."""
        return self._service.catalogue.item_ids

    @property
    def is_fitted(self) -> bool:
        r"""Whether it has been fitted or loaded."""
        return self._fitted is not None

    def save(self, path: PathLike) -> None:
        r"""Writes one file: :obj:`path`, or :obj:`model.safetensors` in that folder.

        It is refused while another process writes there, and if the file has changed
        since this model was loaded from it. What the model that it replaces has
        forgotten stays forgotten. After a :meth:`forget`, the folder's reports go.
        """
        file = model_file.locate(path)
        if file.name == MODEL:
            with OutputFolder(file.parent, RUN_FILES) as folder:
                record = read_record(folder.path) or None
                if record and file.resolve() not in self._checksums:
                    record = {}  # It tells of another model's run.
                self.save_into(folder, record, keep=RUN_FILES)
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file.with_name(f".{file.name}.lock")):
            remove_leftovers(file.parent, [file.name], is_locked=True)
            self._reconcile_with(file)
            model_file.save(file, self._state)
            self._checksums[file.resolve()] = model_file.checksum_of(file)

    def save_into(
        self,
        folder: OutputFolder,
        record: dict[str, Any] | None,
        keep: Collection[str],
        reading: "dict[str, Summary] | None" = None,
        like: Path | None = None,
    ) -> None:
        r"""As :func:`write_folder`. Given the account of each input's ``reading``, it
        writes the training curve and the audit of the last fit too.

        :meta private:
        """

        def write_reports(new: Path) -> None:
            if self.history:
                data.write_csv(pd.DataFrame(self.history), new / HISTORY_FILE)
            if self._audit is not None:
                audit = self.audit()
                audit.reading = {} if self.provenance.forgotten else dict(reading or {})
                options = (record or {}).get("run", {}).get("options", {})
                audit.save(new, spreadsheet_safe=options.get("spreadsheet_safe", False))

        file = folder.path / MODEL
        is_erasure = self._reconcile_with(file)
        reports = None if reading is None else write_reports
        write_folder(folder, self._state, record, keep, is_erasure, reports, like)
        self._checksums[file.resolve()] = model_file.checksum_of(file)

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
        checksum = model_file.checksum_of(file)  # First, as a writer may come between.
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
        self._adopt(saved)
        self._checksums[file.resolve()] = checksum
        return self

    def _listed(self, verb: str, users: Any, items: Any) -> Forgotten:
        """The digests of the ids to forget or to restore."""
        if users is None and items is None:
            raise InputError(f"Pass the 'users' or the 'items' to {verb}")
        of_users, of_items = self._service.known("user"), self._service.known("item")
        lists = []
        for value, own, others in (
            (users, of_users, of_items),
            (items, of_items, of_users),
        ):
            name = f"{own.role}s"
            ids = [] if value is None else own.listed(name, value, others)
            own.check(name, ids, [*compress(ids, ~own.is_known(ids))], strict=True)
            lists.append(ids)
        return Forgotten.of(*lists)

    def _reconcile_with(self, file: Path) -> bool:
        """Makes sure that replacing ``file`` undoes no other writer's work. Returns
        whether this model has forgotten ids that reports beside it may name.
        """
        checksum, theirs = model_file.checksum_of(file), model_file.forgotten_in(file)
        if checksum and file.resolve() in self._checksums:
            if checksum != self._checksums[file.resolve()]:
                raise InputError(
                    f"'{file}' has changed since this model was loaded or saved, and "
                    "saving would undo that; load it again, and repeat your changes"
                )
        elif gone := theirs - self.provenance.forgotten:
            count = len(self.user_ids) + len(self.item_ids)
            self._forget(gone, refit=False)
            if count := count - len(self.user_ids) - len(self.item_ids):
                warnings.warn(
                    f"Forgot {count:,} users or items, as the model in '{file}' had",
                    stacklevel=4,
                )
        are_own_reports = not checksum and self._audit is not None
        return bool(self.provenance.forgotten - theirs) and not are_own_reports

    def _forget(self, gone: Forgotten, refit: bool) -> None:
        from torch_geometric_cagcn.apps.recommender.fit.updating import ModelUpdate

        self._apply(ModelUpdate.of(self._state).without(gone), refit)

    def _apply(self, update: "ModelUpdate", refit: bool) -> None:
        if refit:
            self._adopt(*update.refitted(self._asked, self._options()))
        else:
            self._adopt(update.updated(self._options()))

    def _adopt(
        self,
        state: State,
        history: list[dict[str, float]] | None = None,
        audit: "Callable[..., Audit] | None" = None,
    ) -> None:
        searched = {name: getattr(self._asked, name) for name in _SEARCH_OPTIONS}
        self._fitted = state = replace(state, searched=searched).with_current_profile()
        self.settings, self.metrics = state.model.settings, state.metrics
        self.provenance = state.provenance
        self.history, self._audit = history or [], audit

    def _options(self) -> "JobOptions":
        from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions

        return JobOptions(
            self.device, self.progress, self._module, self._trainer_options
        )

    @property
    def _service(self) -> Service:
        return self._state.service

    @property
    def _state(self) -> State:
        if self._fitted is None:
            raise InputError("This recommender has no model yet; call 'fit' or 'load'")
        return self._fitted

    def __repr__(self) -> str:
        if not self.is_fitted:
            return "Recommender(not fitted)"
        return f"Recommender(users={len(self.user_ids)}, items={len(self.item_ids)})"

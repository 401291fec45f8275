"""The recommender's public class."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import torch

from torch_geometric_cagcn.apps.devices import ProcessGroup, as_device
from torch_geometric_cagcn.apps.recommender import model_file
from torch_geometric_cagcn.apps.recommender.catalogue import (
    Catalogue,
    as_ids,
    is_one_id,
)
from torch_geometric_cagcn.apps.recommender.folder import ModelFolder
from torch_geometric_cagcn.apps.recommender.forgotten import Forgotten
from torch_geometric_cagcn.apps.recommender.model import Rank
from torch_geometric_cagcn.apps.recommender.scorers.module import UserModule
from torch_geometric_cagcn.apps.recommender.serve import exporting, filters, later_files
from torch_geometric_cagcn.apps.recommender.serve.histories import (
    request_for,
    request_for_items,
)
from torch_geometric_cagcn.apps.recommender.serve.id_lists import (
    KnownIds,
    ids_to_forget,
)
from torch_geometric_cagcn.apps.recommender.state import Provenance, RowCounts, State
from torch_geometric_cagcn.arguments import argument, argument_with
from torch_geometric_cagcn.cluster import ONE_PROCESS
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.feedback import describe_reading
from torch_geometric_cagcn.data.profile import ReadingProfile, stated_profile
from torch_geometric_cagcn.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    check_share,
    warn,
)
from torch_geometric_cagcn.ops.backend import on_host
from torch_geometric_cagcn.progress import on_terminal
from torch_geometric_cagcn.storage.file_names import MODEL, RUN_FILES
from torch_geometric_cagcn.storage.files import remove_leftovers
from torch_geometric_cagcn.storage.output_folder import locked

# What only fitting needs is imported where it is used, since it brings in PyG.
if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit
    from torch_geometric_cagcn.data import Interactions
    from torch_geometric_cagcn.data.summary import Summary

PathLike = str | os.PathLike[str]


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
        if of_file := sorted(settings.keys() & vars(ReadingProfile()).keys()):
            raise InputError(
                f"{of_file[0]!r} says how to read a file; pass it to 'fit'"
            )
        self._requested = make_settings(preset, **settings)
        self.device = as_device(device)
        self.progress = on_terminal() if progress is None else progress
        self._module = (
            None if module is None else UserModule(module, trainer_options or {})
        )
        self._state: State | None = None
        self._forgotten = Forgotten()  # What a first fit leaves out.
        # Of each file that this model was loaded from or saved to, as it was then.
        self._checksums: dict[Path, str | None] = {}

    @on_host()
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
        from torch_geometric_cagcn.apps.recommender.fit import inputs, pipeline
        from torch_geometric_cagcn.training.store import RunStore

        if items is None and reading.get("item_columns"):
            raise InputError(f"{argument('item_columns')} needs {argument('items')}")
        cluster = ProcessGroup(self.device) if distributed else ONE_PROCESS
        # A private model's checkpoint stays private.
        like = None if checkpoint is None else Path(checkpoint).with_name(MODEL)
        store = RunStore(checkpoint, resume, cluster=cluster, like=like)
        reading |= {
            "profile": profile,
            "target_events": target_events or None,
            "ratings": None if ratings == "auto" else ratings,
            "progress": self.progress,
        }
        if split == "order":
            reading["in_order"] = True
        forgotten = self.provenance.forgotten
        sources = inputs.read_sources(
            (interactions, val, test), reading, forgotten, store
        )
        # A refit has no test file, and holds out a slice in its place.
        share = test_size if test is None else None
        provenance = Provenance(sources[0].profile, split, share, audit, forgotten)
        catalogue = inputs.with_items(
            Catalogue(sources[0].user_ids, sources[0].item_ids),
            {"items": items, "titles": titles, "categories": categories},
            stated_profile(reading),
            ReadingProfile(),
            forgotten,
        )
        catalogue = inputs.ignore_popularity_columns(catalogue, sources[0].item)
        data = inputs.prepare_fit(
            sources, catalogue, split, test_size, self._requested, store, self.progress
        )
        del interactions, val, test, sources  # The folds hold them, in far less memory.

        def keep(state: State) -> None:
            self._state, self._checksums = state, {}

        runtime = store, self.device, self.progress, self._module
        keep(
            pipeline.fit(data, provenance, self._requested, *runtime, on_interrupt=keep)
        )
        return self

    @on_host()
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
        from torch_geometric_cagcn.apps.recommender.fit.updating import update

        state, progress = self._fitted(), self.progress
        rows = later_files.read_update(
            interactions, self.profile, progress=progress, **reading
        )
        tables = {"items": items, "titles": titles, "categories": categories}
        given = stated_profile(reading)
        self._state = update(
            state, rows, tables, given, check, refit, progress, self._module
        )
        return self

    @on_host()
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
        gone = ids_to_forget(self._fitted(), "forget", users, items)
        if refit or gone - self.provenance.forgotten:
            self._forget(gone, refit)
        return self

    @on_host()
    def restore(self, users: Any = None, items: Any = None) -> Self:
        r"""Lets later data bring back users and items that were forgotten. It takes
        them as :meth:`forget` does. Their rows return only with an update.
        """
        state = self._fitted()
        forgotten = self.provenance.forgotten - ids_to_forget(
            state, "restore", users, items
        )
        self._state = replace(
            state, provenance=replace(self.provenance, forgotten=forgotten)
        )
        return self

    @on_host()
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
        check_integer("k", k)
        check_number("novelty", novelty)
        check_share("new_share", new_share)
        state, fall_back = self._fitted(), unknown == "popular"
        if exclude_seen is None:
            exclude_seen = history is not None or not state.model.settings.repeats
        request = request_for(state, users, recent, history, fall_back)
        rules = filters.read_rules(
            KnownIds(state, "user"), request, allow, block, exclude_seen
        )
        rank: Rank = partial(state.model.recommend_or_popular, progress=self.progress)
        rank = filters.with_novelty(rank, state, novelty)
        rank = filters.with_new_share(rank, new_share)
        rank = filters.with_cap(rank, state.catalogue, max_per_category, categories)
        columns = {"user": request.names}
        if fall_back:
            has_likes = request.users.log.pairs.degree.numpy() > 0
            columns["source"] = np.where(has_likes, "model", "popular")
        return state.catalogue.table(*rank(request.users, k, rules), **columns)

    @on_host()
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
        check_integer("k", k)
        state = self._fitted()
        request = request_for_items(state, item)
        rules = filters.read_rules(KnownIds(state, "item"), request, allow, block)
        rank: Rank = partial(state.model.similar_items, progress=self.progress)
        rank = filters.with_cap(rank, state.catalogue, max_per_category, categories)
        columns = (
            {} if item is not None and is_one_id(item) else {"query": request.names}
        )
        return state.catalogue.table(*rank(request.users, k, rules), **columns)

    @on_host()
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
        state = self._fitted()
        users = request_for(state, user, recent, history, fall_back=False).users
        items = state.catalogue.require("item", as_ids("item", item))
        if len(users) != 1 or len(items) != 1:
            raise InputError(
                "An explanation is for one user and one item; ask for each"
            )
        parts = state.model.contributions(users, int(items))
        parts, order = parts.sort(descending=True, stable=True)
        table = state.catalogue.table(users.history.col[order][None], parts[None])
        return table.rename(columns={"score": "contribution"})[:k]

    @on_host()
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
        from torch_geometric_cagcn.apps.recommender.fit.evaluation import evaluate

        cutoffs, state = as_ids("k", k), self._fitted()
        for cutoff in cutoffs or [0]:  # An empty list is refused as 0 is.
            check_integer("k", cutoff)
        repeats = self.settings.repeats if repeats is None else repeats
        rows = later_files.read_test(
            test, self.profile, **{"progress": self.progress} | reading
        )
        return evaluate(state, rows, cutoffs, repeats, self.progress)

    @on_host()
    def audit(self) -> "Audit":
        r"""The degree audit of the test lists of :meth:`fit`."""
        if self._state is None or self._state.audit is None:
            raise InputError(
                f"There are no test lists; fit with {argument('test')} or "
                f"{argument('test_size')} and with {argument('audit')}, or pass the "
                "model to 'analysis.audit'"
            )
        return self._state.run_audit(self.progress)

    @on_host()
    def embeddings(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        r"""The final embeddings of users and of items, with ids as the index. Their
        inner products are the model's scores, if it has no other part.
        """
        model = self._fitted().model
        frames = exporting.embedding_frames(model, self._fitted().catalogue)
        if len(model.blend.scorers) > 1 or model.second_stage is not None:
            warn(
                "This model has more than embeddings, so they give only their part of "
                f"its scores; train with {argument_with('blend', 0)} for embeddings "
                "that give them whole"
            )
        return frames

    @on_host()
    def embedding_agreement(self) -> dict[str, float]:
        r"""The :obj:`"share"` of the model's top :obj:`"k"` that the inner products of
        :meth:`embeddings` give, measured on a sample of :obj:`"users"`.
        """
        return exporting.agreement(self._fitted().model)

    @on_host()
    def interactions(self) -> "Interactions":
        r"""All rows that the model has learned."""
        return self._fitted().model.log.to_rows(self.user_ids, self.item_ids)

    @property
    def settings(self) -> Settings:
        r"""After :meth:`fit`, the settings that it chose."""
        return self._state.model.settings if self._state else self._requested

    @property
    def metrics(self) -> dict[str, Any]:
        r"""The scores that :meth:`fit` measured."""
        return self._state.metrics if self._state else {}

    @property
    def history(self) -> list[dict[str, float]]:
        r"""The training curve of the chosen embeddings."""
        return self._state.history if self._state else []

    @property
    def last_update(self) -> RowCounts:
        r"""What became of the rows, if the last change was an :meth:`update`."""
        return self._state.last_update if self._state else RowCounts()

    @property
    def provenance(self) -> Provenance:
        r"""How the data was read, and what a refit repeats."""
        return (
            self._state.provenance
            if self._state
            else Provenance(forgotten=self._forgotten)
        )

    @property
    def profile(self) -> ReadingProfile:
        r"""All that was stated or guessed of the data. Later files are read by it."""
        return self.provenance.reading

    @property
    def understanding(self) -> str:
        r"""One line on how the columns were taken, with the dislikes and what is
        unused.
        """
        log = self._fitted().model.log
        return describe_reading(self.profile, log.meaning, int(log.is_disliked.sum()))

    @property
    def user_ids(self) -> pd.Index:
        r"""The users that the model knows."""
        return self._fitted().catalogue.user_ids

    @property
    def item_ids(self) -> pd.Index:
        r"""The items that it can recommend."""
        return self._fitted().catalogue.item_ids

    @property
    def is_fitted(self) -> bool:
        r"""Whether it has been fitted or loaded."""
        return self._state is not None

    @on_host()
    def save(self, path: PathLike) -> None:
        r"""Writes one file: :obj:`path`, or :obj:`model.safetensors` in that folder.

        It is refused while another process writes there, and if the file has changed
        since this model was loaded from it. What the model that it replaces has
        forgotten stays forgotten. After a :meth:`forget`, the folder's reports go.
        """
        file = model_file.locate(path)
        if file.name == MODEL:
            with ModelFolder(file.parent) as folder:
                record = folder.read_record() or None
                if record and file.resolve() not in self._checksums:
                    record = {}  # It tells of another model's run.
                self.save_into(folder, record, keep=RUN_FILES)
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        with locked(file.with_name(f".{file.name}.lock")):
            remove_leftovers(file.parent, [file.name], is_locked=True)
            self._reconcile_with(file)
            model_file.save(file, self._fitted())
            self._checksums[file.resolve()] = model_file.checksum_of(file)

    def save_into(
        self,
        folder: ModelFolder,
        record: dict[str, Any] | None,
        keep: Collection[str],
        reading: "Mapping[str, Summary] | None" = None,
        like: Path | None = None,
    ) -> None:
        r"""As :meth:`ModelFolder.write`, in a folder whose lock the caller holds.

        :meta private:
        """
        file = folder.path / MODEL
        is_erasure = self._reconcile_with(file)
        folder.write(
            self._fitted(), record, keep, is_erasure, reading, like, self.progress
        )
        self._checksums[file.resolve()] = model_file.checksum_of(file)

    @classmethod
    @on_host()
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
            warn(
                f"'{file}' is the best model so far of a run that was interrupted, and "
                "may be poor; resume that run"
            )
        self = cls(device=device, progress=progress, **asdict(saved.requested))
        self._state = saved
        self._checksums[file.resolve()] = checksum
        return self

    def inherit_forgotten(self, folder: Path) -> None:
        r"""Has the first fit leave out what the model in ``folder`` has forgotten.

        :meta private:
        """
        self._forgotten = model_file.forgotten_in(folder / MODEL)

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
                warn(f"Forgot {count:,} users or items, as the model in '{file}' had")
        are_own_reports = not checksum and self._fitted().audit is not None
        return bool(self.provenance.forgotten - theirs) and not are_own_reports

    def _forget(self, gone: Forgotten, refit: bool) -> None:
        from torch_geometric_cagcn.apps.recommender.fit.updating import forget

        self._state = forget(self._fitted(), gone, refit, self.progress, self._module)

    def _fitted(self) -> State:
        if self._state is None:
            raise InputError("This recommender has no model yet; call 'fit' or 'load'")
        return self._state

    def __repr__(self) -> str:
        if not self.is_fitted:
            return "Recommender(not fitted)"
        return f"Recommender(users={len(self.user_ids)}, items={len(self.item_ids)})"

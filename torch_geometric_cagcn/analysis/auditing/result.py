"""The result of an audit, and its renderings."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from torch_geometric_cagcn.analysis.auditing import plots, scores, wording
from torch_geometric_cagcn.analysis.auditing.exposure import (
    coverage_and_gini,
    top_items,
)
from torch_geometric_cagcn.analysis.auditing.findings import (
    Finding,
    losses_to_baselines,
    ranked_findings,
)
from torch_geometric_cagcn.analysis.auditing.groups import (
    NEW_USERS,
    Grouping,
    Groups,
    is_apart,
    make_groups,
    with_new_users,
)
from torch_geometric_cagcn.analysis.auditing.link_check import LinkCheck
from torch_geometric_cagcn.analysis.auditing.report import render_report
from torch_geometric_cagcn.analysis.auditing.scores import ModelTables
from torch_geometric_cagcn.analysis.auditing.statistics import compare_models
from torch_geometric_cagcn.analysis.auditing.verdict import (
    Cause,
    dividing_degree,
    find_cause,
    judge,
)
from torch_geometric_cagcn.data import write_csv
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import check_choice
from torch_geometric_cagcn.storage.file_names import AUDIT_FILES
from torch_geometric_cagcn.storage.files import atomic_path
from torch_geometric_cagcn.storage.output_folder import OutputFolder

USER_TRAITS = ("train_degree", "test_degree", "mean_cir")


def json_text(facts: dict[str, Any]) -> str:
    return json.dumps(_as_json(facts), indent=2, allow_nan=False) + "\n"


def _as_json(value: Any) -> Any:
    """With tables as lists of rows, and null for NaN and infinity."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class Audit:
    """What :func:`audit` and :func:`audit_split` find. Printing it gives the findings.

    Tables are data frames, and plots are matplotlib figures. Where a method takes
    ``by``, that is ``"train_degree"``, ``"test_degree"`` or ``"mean_cir"``. Its
    ``groups`` and ``num_groups`` default to the audit's own.

    New users, who have no training interaction, are the group ``"new"`` of
    :meth:`breakdown` and :meth:`compare`. All else but :attr:`per_user` and the methods
    named after them is about the known users, unless there are none.

    Attributes:
        k (int): The cut-off.
        verdicts (dict[str, Verdict]): Each model's gap between light and heavy users.
        experiments (dict[str, HistoryExperiment]): For the models that can serve a
            given history, what a longer one is worth.
        counts (dict[str, int]): The size and the irregularities of the split.
        list_counts (dict[str, dict[str, int]]): Those of each model's lists.
        reading (dict[str, Summary]): How the files of ``"train"``, ``"test"`` and so on
            were read.
        links (optional): What :func:`audit_links` adds. ``links.scores`` is a frame of
            each ``model``'s link metrics against each kind of ``negatives``.
            ``links.isolated_share`` counts the test edges with an isolated end.
        titles (pandas.Series or None): Set it to the items' titles, by id as text, for
            :meth:`top_items` and the report.
    """

    def __init__(
        self,
        users: pd.DataFrame,
        scores: dict[str, ModelTables],
        counts: dict[str, int],
        k: int,
        margin: float,
        groups: Grouping,
        num_groups: int,
        note: str,
        history: Sequence[Mapping[str, float]] = (),
        reading: Mapping[str, Summary] | None = None,
        inputs: Sequence[Path] = (),
        references: Callable[[], Mapping[str, pd.DataFrame]] = dict,
        item_ids: pd.Index | None = None,
    ) -> None:
        self.reading = dict(reading or {})
        self._inputs = inputs
        self._scores = scores
        self._is_new = is_apart(users["train_degree"].to_numpy())
        self._known_users = users[~self._is_new]
        self._groups, self._num_groups = groups, num_groups
        self._note = note
        self._history = pd.DataFrame(list(history))
        self.links: LinkCheck | None = None
        self.titles: pd.Series | None = None
        self._item_ids = item_ids
        self.k = int(k)
        self.counts = counts
        self.list_counts = {name: of.counts for name, of in scores.items()}
        self._references = cache(references)
        self.experiments = {
            n: of.experiment for n, of in scores.items() if of.experiment
        }
        self.verdicts = {
            name: judge(of.users, k, margin) for name, of in scores.items()
        }

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """At most three for each model, the largest first."""
        return {
            name: ranked_findings(of, self.verdicts[name], self.causes[name], self.k)
            for name, of in self._scores.items()
        }

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Where each model's gap comes from. The first use runs the references."""
        references = self._references()
        return {
            name: find_cause(self.verdicts[name], of.users, references)
            for name, of in self._scores.items()
        }

    @cached_property
    def losses(self) -> list[str]:
        """A sentence for each baseline whose Recall the first model does not beat."""
        users = {name: of.users for name, of in self._scores.items()}
        return losses_to_baselines(users, self._references(), self.k)

    @property
    def suggested_novelty(self) -> dict[str, float | None]:
        """For each model, the row of :meth:`novelty_curve` that the report names."""
        return {name: of.suggested_novelty for name, of in self._scores.items()}

    @cached_property
    def per_user(self) -> pd.DataFrame:
        """One row for each model and scored user, known or new."""
        table = self._each_model(lambda of: of.all_users)
        table.insert(2, "k", self.k)
        return table

    def overall(self) -> pd.DataFrame:
        """Each metric's mean, interval, chance level, ceiling and adjusted score."""
        table = self.breakdown(groups=[])
        return _without_groups(table[table["group"] != NEW_USERS])

    def new_users(self) -> pd.DataFrame:
        """The columns of :meth:`overall` for the new users."""
        table = self.breakdown(groups=[])
        return _without_groups(table[table["train_degree"] == 0])

    def breakdown(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """The columns of :meth:`overall` for each group of users."""
        grouped = self._group_users(by, groups, num_groups)
        return self._each_model(
            lambda of: scores.user_breakdown(of.all_users, by, grouped)
        )

    def compare(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """Paired differences of each pair of models, in the group ``"all"`` and in each
        other one. Intervals and ``p_adjusted`` hold jointly over a metric's rows."""
        tables = {name: of.all_users for name, of in self._scores.items()}
        return compare_models(tables, self._group_users(by, groups, num_groups))

    def item_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Share of the lists, and mean recall per item, by the items' popularity."""
        popularity = next(iter(self._scores.values())).items["popularity"].to_numpy()
        grouped = self._group(popularity, popularity, groups, num_groups)
        return self._each_model(
            lambda of: scores.item_breakdown(of.items, of.exposure, grouped)
        )

    def top_items(self, count: int = 10) -> pd.DataFrame:
        """The items in most lists, with the shares of users who got and took each."""
        return self._each_model(
            lambda of: top_items(
                of.items, len(of.users), self._item_ids, self.titles, count
            )
        )

    def exposure(self) -> pd.DataFrame:
        """The tail's, the middle's and the head's share of slots and of test pairs."""
        return self._each_model(lambda of: of.tiers)

    def new_user_exposure(self) -> pd.DataFrame:
        """The table of :meth:`exposure` for the new users, where they are apart."""
        return self._each_model(
            lambda of: of.new_users.tiers if of.new_users else of.tiers[:0]
        )

    def concentration(self) -> pd.DataFrame:
        """Coverage and Gini of the lists, and of the test pairs."""
        return self._each_model(lambda of: coverage_and_gini(of.items))

    def novelty_curve(self) -> pd.DataFrame:
        """Tail share and accuracy at each novelty, for all, light and heavy users."""
        return self._each_model(lambda of: of.novelty)

    def cir_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Mean Jaccard CIR by training degree, with and without its self term."""
        grouped = self._group_known_users("train_degree", groups, num_groups)
        return scores.cir_breakdown(self._known_users, grouped)

    def plot(self, metric: str = "recall", by: str = "train_degree") -> Figure:
        """A metric against ``by``, with interval bands, chance line and ceiling."""
        table = self.breakdown(by)
        check_choice("metric", metric, list(table["metric"].unique()))
        return plots.with_legend(plots.plot_metric(table, metric, by, self.k))

    def plot_cir(self) -> Figure:
        """Plots the table of :meth:`cir_breakdown`."""
        return plots.with_legend(plots.plot_cir(self.cir_breakdown()))

    def plot_items(self) -> Figure:
        """Plots the recall of :meth:`item_breakdown`."""
        return plots.with_legend(plots.plot_items(self.item_breakdown(), self.k))

    def save(
        self, folder: str | os.PathLike[str], spreadsheet_safe: bool = False
    ) -> None:
        """Writes ``report.html``, ``audit.json`` and ``per_user.csv`` into ``folder``.

        They never mix with earlier ones, and never replace a file that the audit read.

        Args:
            folder (path): Where to write.
            spreadsheet_safe (bool): As in :func:`data.write_csv`. (default: ``False``)
        """
        sources = [each for of in self.reading.values() for each in of.sources]
        inputs = [*self._inputs, *(Path(each.name.strip("'")) for each in sources)]
        texts = self._texts()
        with OutputFolder(folder, AUDIT_FILES, inputs) as out, out.replacing() as new:
            write_csv(self.per_user, new / "per_user.csv", spreadsheet_safe)
            for name, text in texts.items():
                with atomic_path(new / name) as path:
                    path.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        first, findings = next(iter(self.findings.items()))
        lines = [] if self.links is None else [" ".join(self.links.sentences())]
        lines += self.losses
        lines.append(f"Findings for {first}:")
        for place, each in enumerate(findings, start=1):
            lines.append(f"{place}. {each.sentence} Next: {each.next_step}")
        for name, verdict in self.verdicts.items():
            users, new = self._scores[name].all_users, self.counts["test_only_users"]
            scores = " ".join(wording.scores(users, new, self.k))
            lines.append(f"{name}: {wording.headline(verdict)} {scores}")
        return "\n\n".join(lines)

    def _texts(self) -> dict[str, str]:
        degree = dividing_degree(self._known_users)
        tables = {
            "overall": self.overall(),
            "new_users": self.new_users(),
            **{f"by_{trait}": self.breakdown(trait) for trait in USER_TRAITS},
            "by_popularity": self.item_breakdown(),
            "top_items": self.top_items(),
            "exposure": self.exposure(),
            "new_user_exposure": self.new_user_exposure(),
            "concentration": self.concentration(),
            "novelty": self.novelty_curve(),
            "cir": self.cir_breakdown(),
            "comparisons": self.compare(degree),
            "history": self._history,
        }
        facts = {
            "k": self.k,
            "note": self._note,
            "findings": self.findings,
            "losses": self.losses,
            "reading": self.reading,
            "verdicts": {
                name: {**asdict(verdict), "text": wording.paragraph(verdict, self.k)}
                for name, verdict in self.verdicts.items()
            },
            "causes": self.causes,
            "experiments": self.experiments,
            "suggested_novelty": self.suggested_novelty,
            "counts": self.counts,
            "list_counts": self.list_counts,
            **tables,
        }
        if self.links is not None:
            facts["links"] = self.links
        return {
            "audit.json": json_text(facts),
            "report.html": render_report(self, tables, degree, self._note),
        }

    def _each_model(
        self, table_of: Callable[[ModelTables], pd.DataFrame]
    ) -> pd.DataFrame:
        tables = {name: table_of(of) for name, of in self._scores.items()}
        filled = {name: table for name, table in tables.items() if len(table)}
        table = pd.concat(filled or tables, names=["model"]).reset_index(level="model")
        return table.reset_index(drop=True)

    def _group_users(
        self, by: str, groups: Grouping | None, num_groups: int | None
    ) -> Groups:
        known = self._group_known_users(by, groups, num_groups)
        return with_new_users(known, self._is_new)

    def _group_known_users(
        self, by: str, groups: Grouping | None, num_groups: int | None
    ) -> Groups:
        check_choice("by", by, USER_TRAITS)
        interactions = self._known_users["train_degree" if by == "mean_cir" else by]
        if by == "mean_cir" and groups is None:
            groups = "equal_users"  # The audit's own groups are meant for degrees.
        values = self._known_users[by].to_numpy()
        return self._group(values, interactions.to_numpy(), groups, num_groups)

    def _group(
        self,
        values: np.ndarray,
        interactions: np.ndarray,
        groups: Grouping | None,
        num_groups: int | None,
    ) -> Groups:
        groups = self._groups if groups is None else groups
        num_groups = self._num_groups if num_groups is None else num_groups
        return make_groups(values, groups, num_groups, interactions)


def _without_groups(table: pd.DataFrame) -> pd.DataFrame:
    return table.drop(columns=["group", "train_degree"]).reset_index(drop=True)

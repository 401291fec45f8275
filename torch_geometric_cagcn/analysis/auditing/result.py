"""The result of an audit."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from markupsafe import escape
from matplotlib.figure import Figure

from torch_geometric_cagcn.analysis.auditing import report
from torch_geometric_cagcn.analysis.auditing.findings import (
    Finding,
    describe_accuracy,
    explanation,
    headline,
    losses_to_baselines,
    ranked_findings,
)
from torch_geometric_cagcn.analysis.auditing.nodes import in_words_of_nodes
from torch_geometric_cagcn.analysis.auditing.scores import (
    ModelScores,
    cir_breakdown,
    compare_models,
)
from torch_geometric_cagcn.analysis.auditing.statistics import (
    NEW_USERS,
    Grouping,
    is_new_user,
    make_groups,
)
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

_USER_COLUMNS = ("train_degree", "test_degree", "mean_cir")


class Audit:
    """What :func:`audit` and :func:`audit_split` find. Printing it gives the findings.

    Tables are data frames, and plots are matplotlib figures. Where a method takes
    ``by``, that is ``"train_degree"``, ``"test_degree"`` or ``"mean_cir"``. Its
    ``groups`` and ``num_groups`` default to the audit's own.

    New users, who have no training interaction, are the group ``"new"`` of
    :meth:`breakdown` and :meth:`compare`. They are also in :attr:`per_user`,
    :meth:`new_users` and :meth:`new_user_exposure`. Everything else is about the known
    users, unless there are none.

    Attributes:
        k (int): The cut-off.
        verdicts (dict[str, Verdict]): Each model's gap between light and heavy users.
        experiments (dict[str, HistoryExperiment]): For the models that can serve a
            given history, how much of the gap is due to its length.
        counts (dict[str, int]): The size and the irregularities of the split.
        list_counts (dict[str, dict[str, int]]): The faults in each model's lists.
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
        scores: dict[str, ModelScores],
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
        self.k = int(k)
        self.verdicts = {n: judge(s.users, k, margin) for n, s in scores.items()}
        self.experiments = {n: s.experiment for n, s in scores.items() if s.experiment}
        self.counts = counts
        self.list_counts = {n: s.lists.counts for n, s in scores.items()}
        self.reading = dict(reading or {})
        self.links: LinkScores | None = None
        self.titles: pd.Series | None = None
        self._users, self._scores, self._item_ids = users, scores, item_ids
        self._known_users = users[~is_new_user(users["train_degree"])]
        self._groups, self._num_groups = groups, num_groups
        self._references = cache(references)
        self._note, self._history, self._inputs = note, list(history), inputs

    @cached_property
    def findings(self) -> dict[str, list[Finding]]:
        """At most three for each model, the largest first."""
        return {
            name: [
                replace(
                    each,
                    number=self._worded(each.number),
                    sentence=self._worded(each.sentence),
                    next_step=self._worded(each.next_step),
                )
                for each in ranked_findings(
                    scores, self.verdicts[name], self.causes[name]
                )
            ]
            for name, scores in self._scores.items()
        }

    @cached_property
    def causes(self) -> dict[str, Cause]:
        """Where each model's gap comes from. The first use runs the references."""
        return {
            name: find_cause(self.verdicts[name], scores.users, self._references())
            for name, scores in self._scores.items()
        }

    @cached_property
    def losses(self) -> list[str]:
        """A sentence for each baseline whose Recall the first model does not beat."""
        users = {name: scores.users for name, scores in self._scores.items()}
        return losses_to_baselines(users, self._references(), self.k)

    @property
    def suggested_novelty(self) -> dict[str, float | None]:
        """For each model, the suggested value in :meth:`novelty_curve`."""
        return {name: scores.suggested_novelty for name, scores in self._scores.items()}

    @cached_property
    def per_user(self) -> pd.DataFrame:
        """One row for each model and scored user, known or new."""
        table = self._each_model(lambda scores: scores.all_users)
        table.insert(2, "k", self.k)
        return table

    def overall(self) -> pd.DataFrame:
        """Each metric's mean, interval, chance level, ceiling and adjusted score."""
        return self._ungrouped(f"group != '{NEW_USERS}'")

    def new_users(self) -> pd.DataFrame:
        """The columns of :meth:`overall` for the new users."""
        return self._ungrouped("train_degree == 0")

    def breakdown(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """The columns of :meth:`overall` for each group of users."""
        labels = self._group_users(by, groups, num_groups)
        return self._each_model(lambda scores: scores.user_breakdown(by, labels))

    def compare(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """Paired differences of each pair of models, in the group ``"all"`` and in each
        other one. Intervals and ``p_adjusted`` hold jointly over a metric's rows."""
        return compare_models(self._scores, self._group_users(by, groups, num_groups))

    def item_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Share of the lists, and mean recall per item, by the items' popularity."""
        popularity = pd.Series(next(iter(self._scores.values())).popularity)
        labels = make_groups(popularity, *self._grouping(groups, num_groups))
        return self._each_model(lambda scores: scores.item_breakdown(labels))

    def top_items(self, count: int = 10) -> pd.DataFrame:
        """The most recommended items, with the shares of users who have each in their
        list and in their test data."""
        return self._each_model(
            lambda scores: scores.top_items(count, self._item_ids, self.titles)
        )

    def exposure(self) -> pd.DataFrame:
        """The share of the lists and of the test pairs for tail, middle and head."""
        return self._each_model(lambda scores: scores.tiers)

    def new_user_exposure(self) -> pd.DataFrame:
        """The table of :meth:`exposure` for the new users, if there are others too."""
        return self._each_model(ModelScores.new_user_tiers)

    def concentration(self) -> pd.DataFrame:
        """Coverage and Gini of the lists, and of the test pairs."""
        return self._each_model(ModelScores.concentration)

    def novelty_curve(self) -> pd.DataFrame:
        """Tail share and accuracy at each novelty, for all, light and heavy users."""
        return self._each_model(lambda scores: scores.novelty_curve)

    def cir_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Mean Jaccard CIR by training degree, with and without its self term."""
        labels = self._group_users("train_degree", groups, num_groups)
        return cir_breakdown(self._known_users, labels)

    def plot(self, metric: str = "recall", by: str = "train_degree") -> Figure:
        """A metric against ``by``, with interval bands, chance line and ceiling."""
        table = self.breakdown(by)
        check_choice("metric", metric, list(table["metric"].unique()))
        return report.with_legend(report.plot_metric(table, metric, by, self.k))

    def plot_cir(self) -> Figure:
        """Plots the table of :meth:`cir_breakdown`."""
        return report.plot_cir(self.cir_breakdown())

    def plot_items(self) -> Figure:
        """Plots the recall of :meth:`item_breakdown`."""
        return report.with_legend(report.plot_items(self.item_breakdown(), self.k))

    def save(
        self, folder: str | os.PathLike[str], spreadsheet_safe: bool = False
    ) -> None:
        """Writes ``report.html``, ``audit.json`` and ``per_user.csv`` into ``folder``.

        They never mix with earlier ones, and never replace a file that the audit read.

        Args:
            folder (path): Where to write.
            spreadsheet_safe (bool): As in :func:`data.write_csv`. (default: ``False``)
        """
        sources = [each for role in self.reading.values() for each in role.sources]
        inputs = [*self._inputs, *(Path(each.name.strip("'")) for each in sources)]
        degree = dividing_degree(self._known_users)
        results = self._results(degree)
        texts = {
            "audit.json": json.dumps(_as_json(results), indent=2, allow_nan=False)
            + "\n",
            "report.html": report.render(self, results, degree, self._worded),
        }
        with OutputFolder(folder, AUDIT_FILES, inputs) as out, out.replacing() as new:
            write_csv(self.per_user, new / "per_user.csv", spreadsheet_safe)
            for name, text in texts.items():
                with atomic_path(new / name) as path:
                    path.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        first, findings = next(iter(self.findings.items()))
        lines = [] if self.links is None else [self.links.describe()]
        lines += [*self.losses, f"Findings for {first}:"]
        for number, finding in enumerate(findings, start=1):
            lines.append(f"{number}. {finding.sentence} Next: {finding.next_step}")
        num_new_users = self.counts["test_only_users"]
        for name, scores in self._scores.items():
            accuracy = describe_accuracy(scores.all_users, num_new_users, self.k)
            lines.append(f"{name}: {headline(self.verdicts[name])} {accuracy}")
        return self._worded("\n\n".join(lines))

    def _worded(self, text: str) -> str:
        if not next(iter(self._scores.values())).truth.is_homogeneous:
            return text
        own = [*self._scores, self._note, *(() if self.titles is None else self.titles)]
        return in_words_of_nodes(text, [*own, *map(escape, own)])

    def _results(self, degree: str) -> dict[str, Any]:
        """The contents of ``audit.json``. Models are compared by ``degree``."""
        verdicts = {}
        for name, verdict in self.verdicts.items():
            text = " ".join([headline(verdict), *explanation(verdict, self.k)])
            verdicts[name] = {**asdict(verdict), "text": self._worded(text)}
        return {
            "k": self.k,
            "note": self._note,
            "findings": self.findings,
            "losses": self.losses,
            "reading": self.reading,
            "verdicts": verdicts,
            "causes": self.causes,
            "experiments": self.experiments,
            "suggested_novelty": self.suggested_novelty,
            "counts": self.counts,
            "list_counts": self.list_counts,
            "overall": self.overall(),
            "new_users": self.new_users(),
            **{f"by_{column}": self.breakdown(column) for column in _USER_COLUMNS},
            "by_popularity": self.item_breakdown(),
            "top_items": self.top_items(),
            "exposure": self.exposure(),
            "new_user_exposure": self.new_user_exposure(),
            "concentration": self.concentration(),
            "novelty": self.novelty_curve(),
            "cir": self.cir_breakdown(),
            "comparisons": self.compare(degree),
            "history": pd.DataFrame(self._history),
            **({} if self.links is None else {"links": self.links}),
        }

    def _each_model(
        self, table_of: Callable[[ModelScores], pd.DataFrame]
    ) -> pd.DataFrame:
        """Concatenates each model's table, with its name in the column ``model``."""
        tables = {name: table_of(scores) for name, scores in self._scores.items()}
        filled = {name: table for name, table in tables.items() if len(table)}
        table = pd.concat(filled or tables, names=["model"]).reset_index(level="model")
        return table.reset_index(drop=True)

    def _ungrouped(self, query: str) -> pd.DataFrame:
        table = self.breakdown(groups=[]).query(query)
        return table.drop(columns=["group", "train_degree"]).reset_index(drop=True)

    def _group_users(
        self, by: str, groups: Grouping | None, num_groups: int | None
    ) -> pd.Series:
        """Each test user's group. That of the new users comes first."""
        check_choice("by", by, _USER_COLUMNS)
        if by == "mean_cir" and groups is None:
            groups = "equal_users"  # The audit's own groups are meant for degrees.
        known = self._known_users
        interactions = known["train_degree" if by == "mean_cir" else by]
        labels = make_groups(
            known[by], *self._grouping(groups, num_groups), interactions
        )
        labels = labels.cat.set_categories([NEW_USERS, *labels.cat.categories])
        return labels.reindex(self._users.index, fill_value=NEW_USERS)

    def _grouping(
        self, groups: Grouping | None, num_groups: int | None
    ) -> tuple[Grouping, int]:
        return (
            self._groups if groups is None else groups,
            self._num_groups if num_groups is None else num_groups,
        )


def _as_json(value: Any) -> Any:
    """Converts tables to lists of rows, and NaN and infinity to ``None``."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        return {key: _as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True, eq=False)
class LinkScores:
    """How much of a link predictor's score is explained by degree.

    Attributes:
        scores (pandas.DataFrame): The :func:`link_metrics` of each ``model``, and of
            the product of the degrees, against each kind of ``negatives``.
        test_edges (int): The number of scored edges, and of negatives of each kind.
        isolated_share (float): The share of those edges with an end that has no
            training edge.
        unused_nodes (int): The nodes with no edge and no features, which are left out
            of the negatives.
    """

    scores: pd.DataFrame
    test_edges: int
    isolated_share: float
    unused_nodes: int

    def describe(self) -> str:
        auc = self.scores.set_index(["model", "negatives"])["auc"]
        sentences = [
            f"The AUC of {name} is {auc[name, 'uniform']:.3f} against uniform "
            f"negatives, and {auc[name, 'degree']:.3f} against those drawn by degree."
            for name in self.scores["model"].unique()
        ]
        sentences.append(
            f"{self.isolated_share:.1%} of the {self.test_edges:,} test edges have an "
            "end without any training edge, which no path can reach."
        )
        if self.unused_nodes:
            sentences.append(
                f"{self.unused_nodes:,} nodes have no edge and no features, and are in "
                "no negative."
            )
        return " ".join(sentences)

"""The result of an audit, and its renderings."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from torch_geometric_cagcn.analysis import breakdowns, plots, wording
from torch_geometric_cagcn.analysis.comparison import compare_models
from torch_geometric_cagcn.analysis.groups import Grouping, Groups, make_groups
from torch_geometric_cagcn.analysis.report import render_report
from torch_geometric_cagcn.analysis.scores import ModelTables
from torch_geometric_cagcn.analysis.verdict import dividing_degree, judge
from torch_geometric_cagcn.data import write_csv
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.errors import check_choice
from torch_geometric_cagcn.files import atomic_path
from torch_geometric_cagcn.output_folder import OutputFolder

USER_TRAITS = ("train_degree", "test_degree", "mean_cir")


class Audit:
    """What :func:`audit` and :func:`audit_split` find. Printing it gives the verdicts.

    Tables are data frames, and plots are matplotlib figures. Where a method takes
    ``by``, that is ``"train_degree"``, ``"test_degree"`` or ``"mean_cir"``. Its
    ``groups`` and ``num_groups`` default to the audit's own.

    Attributes:
        k (int): The cut-off.
        verdicts (dict[str, Verdict]): Each model's verdict.
        counts (dict[str, int]): The size and the irregularities of the split.
        list_counts (dict[str, dict[str, int]]): Those of each model's lists.
        reading (dict[str, Summary]): How the files of ``"train"``, ``"test"`` and so on
            were read.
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
    ) -> None:
        self.reading, self._inputs = dict(reading or {}), inputs
        self._users, self._scores = users, scores
        self._groups, self._num_groups = groups, num_groups
        self._note, self._history = note, pd.DataFrame(list(history))
        self.k, self.counts = int(k), counts
        self.list_counts = {name: of.counts for name, of in scores.items()}
        self.verdicts = {
            name: judge(of.users, k, margin) for name, of in scores.items()
        }

    @cached_property
    def per_user(self) -> pd.DataFrame:
        """One row for each model and scored user."""
        table = _stacked({name: of.users for name, of in self._scores.items()})
        table.insert(2, "k", self.k)
        return table

    def overall(self) -> pd.DataFrame:
        """Each metric's mean, interval, chance level, ceiling and adjusted score."""
        return self.breakdown(groups=[]).drop(columns=["group", "train_degree"])

    def breakdown(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """The columns of :meth:`overall` for each group of users."""
        grouped = self._group_users(by, groups, num_groups)
        return _stacked(
            {
                name: breakdowns.user_breakdown(of.users, by, grouped)
                for name, of in self._scores.items()
            }
        )

    def compare(
        self,
        by: str = "train_degree",
        groups: Grouping | None = None,
        num_groups: int | None = None,
    ) -> pd.DataFrame:
        """Paired differences of each pair of models, in the group ``"all"`` and in each
        other one. Intervals and ``p_adjusted`` hold jointly over a metric's rows."""
        tables = {name: of.users for name, of in self._scores.items()}
        return compare_models(tables, self._group_users(by, groups, num_groups))

    def item_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Share of the lists, and mean recall per item, by the items' popularity."""
        popularity = next(iter(self._scores.values())).items["popularity"].to_numpy()
        grouped = self._group(popularity, popularity, groups, num_groups)
        return _stacked(
            {
                name: breakdowns.item_breakdown(of.items, grouped)
                for name, of in self._scores.items()
            }
        )

    def cir_breakdown(
        self, groups: Grouping | None = None, num_groups: int | None = None
    ) -> pd.DataFrame:
        """Mean Jaccard CIR by training degree, with and without its self term."""
        grouped = self._group_users("train_degree", groups, num_groups)
        return breakdowns.cir_breakdown(self._users, grouped)

    def plot(self, metric: str = "recall", by: str = "train_degree") -> Figure:
        """A metric against ``by``, with interval bands, chance line and ceiling."""
        table = self.breakdown(by)
        check_choice("metric", metric, list(table["metric"].unique()))
        return plots.with_legend(plots.plot_metric(table, metric, by, self.k))

    def plot_cir(self) -> Figure:
        """The table of :meth:`cir_breakdown`."""
        return plots.with_legend(plots.plot_cir(self.cir_breakdown()))

    def plot_items(self) -> Figure:
        """The recall of :meth:`item_breakdown`."""
        return plots.with_legend(plots.plot_items(self.item_breakdown(), self.k))

    def save(
        self, folder: str | os.PathLike[str], spreadsheet_safe: bool = False
    ) -> None:
        """Writes ``report.html``, ``audit.json`` and ``per_user.csv`` into ``folder``.

        They replace earlier ones all at once, and never a file that the audit read.

        Args:
            spreadsheet_safe (bool): Whether to change ids in the CSV file that a
                spreadsheet would run as formulas. (default: ``False``)
        """
        names = "report.html", "audit.json", "per_user.csv"
        sources = [each for of in self.reading.values() for each in of.sources]
        inputs = [*self._inputs, *(Path(each.name.strip("'")) for each in sources)]
        with OutputFolder(folder, names, inputs) as out, out.replacing() as new:
            write_csv(self.per_user, new / "per_user.csv", spreadsheet_safe)
            for name, text in self._texts().items():
                with atomic_path(new / name) as path:
                    path.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return "\n\n".join(
            f"{name}: {wording.paragraph(verdict, self.k)}"
            for name, verdict in self.verdicts.items()
        )

    def _texts(self) -> dict[str, str]:
        degree = dividing_degree(self._users)
        tables = {
            "overall": self.overall(),
            **{f"by_{trait}": self.breakdown(trait) for trait in USER_TRAITS},
            "by_popularity": self.item_breakdown(),
            "cir": self.cir_breakdown(),
            "comparisons": self.compare(degree),
            "history": self._history,
        }
        findings = self._findings() | {name: _records(t) for name, t in tables.items()}
        return {
            "audit.json": json.dumps(findings, indent=2, allow_nan=False) + "\n",
            "report.html": render_report(self, tables, degree, self._note),
        }

    def _findings(self) -> dict[str, Any]:
        verdicts = {
            name: {**asdict(verdict), "text": wording.paragraph(verdict, self.k)}
            for name, verdict in self.verdicts.items()
        }
        counts = {"counts": self.counts, "list_counts": self.list_counts}
        reading = {role: asdict(summary) for role, summary in self.reading.items()}
        about = {"k": self.k, "note": self._note, "reading": reading}
        return {**about, "verdicts": verdicts, **counts}

    def _group_users(
        self, by: str, groups: Grouping | None, num_groups: int | None
    ) -> Groups:
        check_choice("by", by, USER_TRAITS)
        interactions = self._users["train_degree" if by == "mean_cir" else by]
        if by == "mean_cir" and groups is None:
            groups = "equal_users"  # The audit's own groups are meant for degrees.
        values = self._users[by].to_numpy()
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


def _stacked(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    table = pd.concat(tables, names=["model"]).reset_index(level="model")
    return table.reset_index(drop=True)


def _records(table: pd.DataFrame) -> list[dict]:
    """Rows for JSON, with null for NaN and infinity."""
    is_valid = table.notna() & ~table.isin([np.inf, -np.inf])
    return table.astype(object).where(is_valid, None).to_dict("records")

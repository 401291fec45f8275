"""The result of comparing models over seeds."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path

import pandas as pd

from torch_geometric_cagcn.analysis.auditing.findings import TITLES
from torch_geometric_cagcn.analysis.auditing.statistics import (
    paired_tests,
    summarize,
    t_interval,
)
from torch_geometric_cagcn.apps.compare import COMPARISON_TABLES, COMPARISON_TEXTS
from torch_geometric_cagcn.data import write_csv
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.storage.files import atomic_path
from torch_geometric_cagcn.storage.output_folder import OutputFolder

_LATEX = {
    **{sign: "\\" + sign for sign in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "†": r"$^\dagger$",
    "\N{EN DASH}": "--",
    "\N{MINUS SIGN}": "$-$",
}

Grid = list[list[str]]


class Comparison:
    """What :func:`compare` finds. Printing it gives :meth:`to_markdown`.

    Intervals are 95% Student intervals over the seeds, and NaN for a single seed.

    Attributes:
        runs (pandas.DataFrame): The ``value`` of each ``model``, ``seed``, ``metric``
            and ``group`` of training degree. The group ``"all"`` has every user.
        reading (dict[str, Summary]): How the files were read.
    """

    def __init__(
        self,
        runs: pd.DataFrame,
        k: int,
        reading: Mapping[str, Summary],
        inputs: Sequence[Path] = (),
    ) -> None:
        self.runs = runs
        self.k = k
        self.reading = dict(reading)
        self._inputs = inputs

    def to_frame(self) -> pd.DataFrame:
        """The columns ``model``, ``metric``, ``mean``, ``low`` and ``high``."""
        overall = self._means[self._means["group"] == "all"]
        return overall.drop(columns=["group", "users"]).reset_index(drop=True)

    def by_degree(self) -> pd.DataFrame:
        """:meth:`to_frame` for each ``group``, with its mean number of ``users``."""
        return self._means[self._means["group"] != "all"].reset_index(drop=True)

    def differences(self) -> pd.DataFrame:
        """Each model minus each earlier one, paired by seed, overall and by group.

        Intervals and ``p_adjusted`` hold jointly over a metric's rows.
        """
        values = {
            model: runs.set_index(["metric", "group", "seed"])["value"]
            for model, runs in self.runs.groupby("model", sort=False)
        }
        tables = {}
        for baseline, model in combinations(values, 2):
            differences = values[model] - values[baseline]
            grouped = differences.groupby(["metric", "group"], sort=False)
            tables[model, baseline] = summarize(grouped)
        return paired_tests(tables).rename(columns={"size": "seeds"})

    def to_markdown(self) -> str:
        """Tables of the main metrics, of Recall by degree, and of its differences."""
        blocks = []
        for caption, grid in self._tables().items():
            rows = [
                [re.sub(r"([\\|*_`<\[&])", r"\\\1", c) for c in row] for row in grid
            ]
            rows.insert(1, ["---"] * len(rows[0]))
            blocks += [caption, "\n".join(f"| {' | '.join(row)} |" for row in rows)]
        return "\n\n".join(blocks) + "\n"

    def to_latex(self) -> str:
        """The tables of :meth:`to_markdown`, for the package ``booktabs``."""
        escapes = str.maketrans(_LATEX)
        lines = []
        for caption, grid in self._tables().items():
            head, *rows = (
                " & ".join(cell.translate(escapes) for cell in row) + r" \\"
                for row in grid
            )
            lines += [
                r"\begin{table}",
                rf"\caption{{{caption.translate(escapes)}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}",
                *(r"\toprule", head, r"\midrule", *rows, r"\bottomrule"),
                *(r"\end{tabular}", r"\end{table}", ""),
            ]
        return "\n".join(lines)

    def save(
        self, folder: str | os.PathLike[str], spreadsheet_safe: bool = False
    ) -> None:
        """Writes ``comparison.csv``, ``.md`` and ``.tex``, ``by_degree.csv``,
        ``differences.csv`` and ``runs.csv``, as :meth:`Audit.save` writes its files."""
        tables = self.to_frame(), self.by_degree(), self.differences(), self.runs
        texts = self.to_markdown(), self.to_latex()
        names = *COMPARISON_TABLES, *COMPARISON_TEXTS
        with OutputFolder(folder, names, self._inputs) as out, out.replacing() as new:
            for name, table in zip(COMPARISON_TABLES, tables, strict=True):
                write_csv(table, new / name, spreadsheet_safe)
            for name, text in zip(COMPARISON_TEXTS, texts, strict=True):
                with atomic_path(new / name) as path:
                    path.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return self.to_markdown()

    @cached_property
    def _means(self) -> pd.DataFrame:
        grouped = self.runs.groupby(["model", "metric", "group"], sort=False)
        stats = summarize(grouped["value"])
        low, high = t_interval(stats)
        columns = {"users": grouped["users"].mean(), "mean": stats["mean"]}
        return pd.DataFrame(columns).assign(low=low, high=high).reset_index()

    def _tables(self) -> dict[str, Grid]:
        """The cells of each printed table, by its caption."""
        shown = ("recall", "ndcg", "map", "mrr")
        titles = {f"{name}@{self.k}": f"{TITLES[name]}@{self.k}" for name in shown}
        overall = self.to_frame()
        overall = overall[overall["metric"].isin(titles)].replace({"metric": titles})
        seeds = self.runs["seed"].nunique()
        caption = f"Means of {seeds} seeds, with 95% intervals."
        tables = {caption if seeds > 1 else "One seed.": _grid(overall, "metric")}

        recall, is_recall = f"Recall@{self.k}", f"metric == 'recall@{self.k}'"
        by_degree = self.by_degree().query(is_recall)
        tables[f"{recall} by training degree."] = _grid(by_degree, "group")
        if len(gaps := self.differences().query(is_recall)):
            model, baseline = gaps["model"].astype(str), gaps["baseline"].astype(str)
            gaps = gaps.assign(model=model + " \N{MINUS SIGN} " + baseline)
            caption = f"Paired differences in {recall}; † marks significant ones."
            tables[caption] = _grid(gaps, "group", "difference", "+.4f")
        return tables


def _grid(
    table: pd.DataFrame, across: str, value: str = "mean", style: str = ".4f"
) -> Grid:
    """A row for each model, and a column for each value of ``across``."""
    columns = list(table[across].unique())
    cells = {}
    for row in table.to_dict("records"):
        text = format(row[value], style).replace("-", "\N{MINUS SIGN}")
        if not pd.isna(row["high"]):
            text += f" ± {row['high'] - row[value]:.4f}"
        if row.get("significant"):
            text += "†"
        cells[row["model"], row[across]] = text
    return [["Model", *columns]] + [
        [" ".join(str(model).split()), *(cells[model, name] for name in columns)]
        for model in table["model"].unique()
    ]

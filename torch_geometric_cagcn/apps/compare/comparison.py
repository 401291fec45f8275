"""The result of comparing models over seeds, and its renderings."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations
from pathlib import Path

import pandas as pd

from torch_geometric_cagcn.analysis.auditing.statistics import (
    ALPHA,
    t_quantile,
    with_significance,
)
from torch_geometric_cagcn.analysis.auditing.wording import TITLES
from torch_geometric_cagcn.data import write_csv
from torch_geometric_cagcn.data.summary import Summary
from torch_geometric_cagcn.storage.files import atomic_path
from torch_geometric_cagcn.storage.output_folder import OutputFolder

_DIFFERENCE_COLUMNS = (
    *("model", "baseline", "metric", "group", "seeds", "difference"),
    *("low", "high", "p_value", "p_adjusted", "significant"),
)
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
        keys = ["metric", "group", "seed"]
        values = {
            n: r.set_index(keys)["value"]
            for n, r in self.runs.groupby("model", sort=False)
        }
        tables = {
            (model, baseline): (values[model] - values[baseline])
            .groupby(["metric", "group"], sort=False)
            .agg(seeds="size", difference="mean", squared_error="var")
            for baseline, model in combinations(values, 2)
        }
        if not tables:
            return pd.DataFrame(columns=_DIFFERENCE_COLUMNS)
        table = pd.concat(tables, names=["model", "baseline"]).reset_index()
        variance = table["squared_error"]
        table["squared_error"] = variance.where(variance > 1e-20, 0) / table["seeds"]
        table = with_significance(table, table["seeds"].to_numpy())
        return table.rename(columns={"ci_low": "low", "ci_high": "high"})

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
        frames = {
            "comparison.csv": self.to_frame(),
            "by_degree.csv": self.by_degree(),
            "differences.csv": self.differences(),
            "runs.csv": self.runs,
        }
        texts = {"comparison.md": self.to_markdown(), "comparison.tex": self.to_latex()}
        output = OutputFolder(folder, [*frames, *texts], self._inputs)
        with output, output.replacing() as new:
            for name, frame in frames.items():
                write_csv(frame, new / name, spreadsheet_safe)
            for name, text in texts.items():
                with atomic_path(new / name) as path:
                    path.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        return self.to_markdown()

    @cached_property
    def _means(self) -> pd.DataFrame:
        grouped = self.runs.groupby(["model", "metric", "group"], sort=False)
        values = grouped["value"]
        mean = values.mean()
        half_width = t_quantile(values.size().to_numpy(), ALPHA) * values.sem()
        ends = {"low": mean - half_width, "high": mean + half_width}
        table = pd.DataFrame({"users": grouped["users"].mean(), "mean": mean, **ends})
        return table.reset_index()

    def _tables(self) -> dict[str, Grid]:
        shown = ("recall", "ndcg", "map", "mrr")
        titles = {f"{name}@{self.k}": f"{TITLES[name]}@{self.k}" for name in shown}
        recall = f"recall@{self.k}"
        seeds = self.runs["seed"].nunique()
        overall = self.to_frame()
        overall = overall[overall["metric"].isin(titles)].replace({"metric": titles})
        about = (
            f"Means of {seeds} seeds, with 95% intervals" if seeds > 1 else "One seed"
        )
        by_degree, gaps = (
            table[table["metric"] == recall]
            for table in (self.by_degree(), self.differences())
        )
        tables = {
            f"{about}.": _grid(overall, "metric", "mean", ".4f"),
            f"{titles[recall]} by training degree.": _grid(
                by_degree, "group", "mean", ".4f"
            ),
        }
        if len(gaps):
            first, second = gaps["model"].astype(str), gaps["baseline"].astype(str)
            pair = first + " \N{MINUS SIGN} " + second
            caption = (
                f"Paired differences in {titles[recall]}; † marks significant ones."
            )
            tables[caption] = _grid(
                gaps.assign(model=pair), "group", "difference", "+.4f"
            )
        return tables


def _grid(table: pd.DataFrame, across: str, value: str, style: str) -> Grid:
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

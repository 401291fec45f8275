"""The study's figure."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torch_geometric_cagcn.analysis.auditing.plots import COLOURS, GREY
from torch_geometric_cagcn.analysis.auditing.wording import TITLES
from torch_geometric_cagcn.apps.compare.study.runs import FinishedRun
from torch_geometric_cagcn.apps.compare.study.table import (
    RANKING_METRICS,
    learning_curve,
)

_CIR_LINES = {"mean_cir": "with the self term", "mean_cir_without_self": "without it"}


def study_figure(
    table: pd.DataFrame, runs: Sequence[FinishedRun], title: str
) -> Figure:
    """Three rows: scores and CIR by training degree; gains, and learning by the clock;
    and four metrics by test degree, beside those of random lists.
    """
    k = runs[0].recipe.settings.k
    table = table[table["group"] != "all"]
    models = dict.fromkeys(run.recipe.model for run in runs)
    colours = dict(zip(models, COLOURS, strict=False))
    figure = Figure(figsize=(12, 9.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    rows = figure.add_gridspec(3)
    scores, gains, levels = (
        figure.add_subfigure(rows[place]).subplots(1, count)
        for place, count in enumerate((3, 3, 4))
    )

    def select(part: str, metric: str) -> pd.DataFrame:
        return table[(table["part"] == part) & (table["metric"] == metric)]

    for place, metric in enumerate(("recall", "ndcg")):
        name = f"{TITLES[metric]}@{k}"
        _by_group(scores[place], select("train_degree", metric), colours, name)
        _by_group(gains[place], select("gain", metric), colours, f"Gain in {name}")
        gains[place].axhline(0, color=GREY, linewidth=1)
    scores[0].legend(frameon=False)

    cir = table[table["part"] == "cir"]
    cir_colours = dict(zip(_CIR_LINES.values(), COLOURS[3:], strict=False))
    cir = cir.assign(model=cir["metric"].map(_CIR_LINES))
    _by_group(scores[2], cir, cir_colours, "Mean CIR")
    scores[2].set_ylim(bottom=0)
    scores[2].legend(frameon=False)

    for run in runs:
        curve, colour = learning_curve(run), colours[run.recipe.model]
        gains[2].plot(curve["seconds"], curve["recall"], color=colour, linewidth=1)
    looked_at = "Test" if runs[0].recipe.protocol == "published" else "Validation"
    gains[2].set(xlabel="Seconds of CIR and training", ylabel=f"{looked_at} Recall@{k}")

    for axes, metric in zip(levels, RANKING_METRICS, strict=True):
        _by_degree(axes, select("test_degree", metric), colours)
        axes.set_ylabel(f"{TITLES[metric]}@{k}")
    levels[0].legend(frameon=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="#eaecf0")
    return figure


def _by_group(
    axes: Axes, table: pd.DataFrame, colours: dict[str, str], label: str
) -> None:
    for place, (model, rows) in enumerate(table.groupby("model", sort=False)):
        x = np.arange(len(rows)) + 0.08 * place  # Shifted, so that bars do not overlap.
        reach = rows["high"] - rows["value"]
        style: dict = {"color": colours[model], "markersize": 4, "elinewidth": 0.8}
        axes.errorbar(x, rows["value"], reach, fmt="o-", label=model, **style)
    groups = table["group"].unique()
    axes.set_xticks(
        range(len(groups)), groups, rotation=30, horizontalalignment="right"
    )
    axes.set(xlabel="Training degree", ylabel=label)


def _by_degree(axes: Axes, table: pd.DataFrame, colours: dict[str, str]) -> None:
    for model, rows in table.groupby("model", sort=False):
        axes.plot(
            rows["degree"], rows["value"], "o-", color=colours[model], markersize=3
        )
    axes.plot(
        rows["degree"], rows["expected"], "--", color=GREY, label="expected at random"
    )
    axes.set(xscale="log", xlabel="Test degree")
    axes.set_yscale("log", nonpositive="mask")

"""The audit's figures, and its HTML page, which needs no script and no network.

Figures are drawn without pyplot, so that no global state is touched.
"""

import base64
import io
import math
from collections.abc import Callable
from itertools import cycle
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torch_geometric_cagcn.analysis.auditing import findings, lists
from torch_geometric_cagcn.analysis.auditing.exposure import MAX_RECALL_LOSS
from torch_geometric_cagcn.analysis.auditing.findings import TITLES
from torch_geometric_cagcn.analysis.auditing.statistics import NEW_USERS, THIN
from torch_geometric_cagcn.analysis.auditing.verdict import Verdict

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#667085"
_USER_COLOURS = {"all": GREY, "light": "#0e9384", "heavy": "#6941c6"}
_ROOT_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


def render(
    audit: Any, results: dict[str, Any], degree: str, worded: Callable[[str], str]
) -> str:
    """The page of an ``Audit``. ``results`` are the contents of ``audit.json``, and
    ``degree`` names the column against which the metrics are drawn. ``worded`` puts a
    text in the words that suit the graph.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("torch_geometric_cagcn.analysis", "auditing"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "integer": "{:,}".format,
        "score": lambda value: _formatted(value, ".4f"),
        "signed": lambda value: _formatted(value, "+z.4f"),
        "percent": lambda value: _formatted(value, ".1%"),
        "gap": lambda value: _formatted(value, "+z,.1%"),
        "svg": lambda figure: _data_address(figure, worded),
    }
    page = environment.get_template("report.html.jinja").render(
        audit=audit,
        results=results,
        k=audit.k,
        degree=degree,
        findings=findings,
        lists=lists,
        titles=TITLES,
        thin=THIN,
        max_recall_loss=MAX_RECALL_LOSS,
        colours=dict(zip(audit.verdicts, cycle(COLOURS))),
        curves=_training_curves(results["history"]),
        gauge=_gauge,
        plot_metric=plot_metric,
        plot_items=plot_items,
        plot_cir=plot_cir,
        plot_novelty=_plot_novelty,
        plot_cut_histories=_plot_cut_histories,
    )
    return worded(page)


def _formatted(value: float | None, style: str) -> str:
    if value is None or pd.isna(value):
        return "\N{EN DASH}"
    return format(value, style).replace("-", "\N{MINUS SIGN}")


def _data_address(figure: Figure, worded: Callable[[str], str]) -> str:
    """A data URL. Unlike inline SVG, it shares no ids or styles with the page."""
    labels = [axis.label for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)]
    for text in *labels, *(each for legend in figure.legends for each in legend.texts):
        text.set_text(worded(text.get_text()))
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _gauge(verdict: Verdict) -> dict[str, float]:
    """Where the margin, the interval and the gap lie on a bar, in percent of it."""
    low, high = verdict.interval or (0, 0)
    reach = min(max(1.25 * abs(low), 1.25 * abs(high), 4 * verdict.margin, 0.01), 2)
    points = {"margin": -verdict.margin, "low": low, "high": high, "gap": verdict.gap}
    return {
        name: round(50 + 50 * max(-1, min(value / reach, 1)), 1)
        for name, value in points.items()
        if value is not None
    }


def _training_curves(history: pd.DataFrame) -> dict[str, Figure]:
    measured = history.dropna(axis="columns", how="all").columns
    curves = {}
    if "loss" in measured:
        curves["Training loss"] = _plot_history(history, ["loss"], "Loss")
    if shown := [name for name in measured if name.startswith(("recall@", "ndcg@"))]:
        figure = _plot_history(history, shown, "Validation score")
        curves["Validation scores"] = with_legend(figure)
    return curves


def plot_metric(table: pd.DataFrame, metric: str, by: str, k: int) -> Figure:
    table = table[(table["metric"] == metric) & (table["group"] != NEW_USERS)]
    figure, axes = _new_figure(TITLES[by], f"{TITLES[metric]}@{k}")
    for (name, rows), colour in zip(table.groupby("model", sort=False), cycle(COLOURS)):
        _draw_band(axes, rows, by, "mean", str(name), colour)
    _draw_level(axes, table, by, "chance", "--")
    _scale_x(axes, table[by])
    if metric == "filtered_recall":  # Its ceiling is always 1, and its slope matters.
        axes.set_ylim(0, 1.25 * table[["mean", "chance"]].max(axis=None))
    else:
        _draw_level(axes, table, by, "ceiling", ":")
        _scale_y_by_root(axes, table["ceiling"].max())
    return figure


def plot_items(table: pd.DataFrame, k: int) -> Figure:
    table = table[table["tested_items"] > 0]
    figure, axes = _new_figure(
        "Training interactions of the item", f"Recall@{k} per item"
    )
    for (name, rows), colour in zip(table.groupby("model", sort=False), cycle(COLOURS)):
        _draw_band(axes, rows, "popularity", "recall", str(name), colour)
    _draw_level(axes, table, "popularity", "chance", "--")
    _scale_x(axes, table["popularity"])
    _scale_y_by_root(axes, 1)
    return figure


def _plot_novelty(curve: pd.DataFrame, suggested: float | None, k: int) -> Figure:
    figure, axes = _new_figure("The tail's share of the recommendations", f"Recall@{k}")
    for users, rows in curve.groupby("users", sort=False):
        colour = _USER_COLOURS[str(users)]
        points = rows["tail_share"], rows["recall"]
        axes.plot(*points, "o-", c=colour, ms=3.5, label=f"{users} users")
        ring = rows.loc[rows["novelty"] == suggested, ["tail_share", "recall"]]
        axes.plot(*ring.to_numpy().T, "o", c=colour, mfc="none", ms=10, gid="marks")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return with_legend(figure)


def _plot_cut_histories(curve: pd.DataFrame, k: int) -> Figure:
    figure, axes = _new_figure("Mean items in the history", f"Filtered recall@{k}")
    shown = curve.sort_values("length").assign(thin=curve["count"] < THIN)
    for users, rows in shown.groupby("users", sort=False):
        colour = _USER_COLOURS[str(users)]
        _draw_band(axes, rows, "length", "filtered_recall", f"{users} users", colour)
    _scale_x(axes, curve["length"])
    axes.set_ylim(0, 1.15 * curve["ci_high"].max())
    return with_legend(figure)


def plot_cir(table: pd.DataFrame) -> Figure:
    figure, axes = _new_figure(TITLES["train_degree"], TITLES["mean_cir"])
    for column, label, colour in (
        ("mean_cir", "with the self term", "#6941c6"),
        ("mean_cir_without_self", "without it", "#0e9384"),
    ):
        ends = {f"{column}_{end}": end for end in ("ci_low", "ci_high")}
        _draw_band(
            axes, table.rename(columns=ends), "train_degree", column, label, colour
        )
    _scale_x(axes, table["train_degree"])
    axes.set_ylim(0, 1.15 * table["mean_cir"].max() or 1)
    return with_legend(figure)


def _plot_history(history: pd.DataFrame, columns: list[str], label: str) -> Figure:
    figure, axes = _new_figure("Epoch", label)
    for column, colour in zip(columns, cycle(COLOURS)):
        rows = history[history[column].notna()]
        marker = "o" if len(rows) < 30 else ""
        points = rows["epoch"], rows[column]
        axes.plot(*points, color=colour, marker=marker, markersize=3, label=column)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def with_legend(figure: Figure) -> Figure:
    """Adds a legend in which names stay text, even with a ``$`` or a leading ``_``."""
    lines = [line for line in figure.axes[0].lines if line.get_gid() != "marks"]
    legend = figure.legend(
        lines, [""] * len(lines), loc="upper center", ncols=2, frameon=False
    )
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False, usetex=False, fontsize=9)
    _set_height(figure, room_above=0.15 + 0.21 * math.ceil(len(lines) / 2))
    return figure


def _new_figure(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure()
    # Fixed margins: a layout engine measures every label of a figure twice more.
    figure.set_figwidth(4.2)
    figure.subplots_adjust(left=0.17, right=0.97)
    _set_height(figure, room_above=0.1)
    axes = figure.add_subplot()
    axes.set(xlabel=x_label, ylabel=y_label, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    axes.grid(axis="y", color="#eaecf0")
    return figure, axes


def _set_height(figure: Figure, room_above: float) -> None:
    """Leaves ``room_above`` inches over the axes, whose own height stays the same."""
    room_below, axes_height = 0.5, 2.5
    height = room_below + axes_height + room_above
    figure.set_figheight(height)
    figure.subplots_adjust(bottom=room_below / height, top=1 - room_above / height)


def _draw_band(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, label: str, colour: str
) -> None:
    """Thin groups get a hollow mark and a whisker: their band would hide the rest."""
    solid, thin = rows[~rows["thin"]], rows[rows["thin"]]
    axes.plot(rows[x], rows[y], color=colour, linewidth=1.8)[0].set_label(label)
    band = solid[x], solid["ci_low"], solid["ci_high"]
    axes.fill_between(*band, color=colour, alpha=0.18, linewidth=0)
    axes.vlines(rows[x], rows["ci_low"], rows["ci_high"], colour, alpha=0.3, lw=1)
    for marked, face in ((solid, colour), (thin, "white")):
        axes.plot(marked[x], marked[y], "o", c=colour, mfc=face, ms=4.5, gid="marks")


def _draw_level(axes: Axes, table: pd.DataFrame, x: str, y: str, dashes: str) -> None:
    """Draws the chance level or the ceiling, which are the same for all models."""
    level = table.groupby("group")[[x, y]].mean().sort_values(x)
    marker = "_" if len(level) == 1 else ""
    axes.plot(level[x], level[y], ls=dashes, c=GREY, marker=marker, ms=20, label=y)


def _scale_x(axes: Axes, values: pd.Series) -> None:
    """Uses a logarithmic scale if the values span more than a factor of 10."""
    low, high = values.min(), values.max()
    if high <= 10 * max(low, 1):
        return
    axes.set_xscale("symlog", linthresh=1, linscale=0.3)
    ticks = np.outer(10 ** np.arange(10), [1, 3] if high < 1e3 * max(low, 1) else [1])
    shown = [tick for tick in (0, *ticks.ravel()) if low / 1.3 <= tick <= high * 1.3]
    axes.set_xticks(shown, [f"{tick:,}" for tick in shown])
    axes.set_xticks([], minor=True)
    axes.set_xlim(low / 1.3 if low >= 1 else -0.3, high * 1.3)


def _scale_y_by_root(axes: Axes, top: float) -> None:
    """A square-root scale shows both chance levels near 0.001 and ceilings near 1."""
    axes.set_yscale("function", functions=(_signed_root, lambda y: y * np.abs(y)))
    axes.set_yticks(_ROOT_TICKS, [f"{tick:g}" for tick in _ROOT_TICKS])
    axes.set_ylim(0, 1.08 * max(top, 0.1))


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))

"""Figures, drawn without pyplot so that no global state is touched."""

import math
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from torch_geometric_cagcn.analysis.auditing.groups import NEW_USERS
from torch_geometric_cagcn.analysis.auditing.statistics import THIN
from torch_geometric_cagcn.analysis.auditing.wording import TITLES

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#667085"
USER_COLOURS = {"all": GREY, "light": "#0e9384", "heavy": "#6941c6"}
ROOT_TICKS = (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1)


def plot_metric(table: pd.DataFrame, metric: str, by: str, k: int) -> Figure:
    table = table[(table["metric"] == metric) & (table["group"] != NEW_USERS)]
    figure, axes = _blank(TITLES[by], f"{TITLES[metric]}@{k}")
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
    figure, axes = _blank("Training interactions of the item", f"Recall@{k} per item")
    for (name, rows), colour in zip(table.groupby("model", sort=False), cycle(COLOURS)):
        _draw_band(axes, rows, "popularity", "recall", str(name), colour)
    _draw_level(axes, table, "popularity", "chance", "--")
    _scale_x(axes, table["popularity"])
    _scale_y_by_root(axes, 1)
    return figure


def plot_novelty(curve: pd.DataFrame, suggested: float | None, k: int) -> Figure:
    figure, axes = _blank("The tail's share of the slots", f"Recall@{k}")
    for users, rows in curve.groupby("users", sort=False):
        colour = USER_COLOURS[str(users)]
        points = rows["tail_share"], rows["recall"]
        axes.plot(*points, "o-", c=colour, ms=3.5, label=f"{users} users")
        ring = rows.loc[rows["novelty"] == suggested, ["tail_share", "recall"]]
        axes.plot(*ring.to_numpy().T, "o", c=colour, mfc="none", ms=10, gid="marks")
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    return figure


def plot_cut_histories(curve: pd.DataFrame, k: int) -> Figure:
    figure, axes = _blank("Mean items in the history", f"Filtered recall@{k}")
    shown = curve.sort_values("length").assign(thin=curve["count"] < THIN)
    for users, rows in shown.groupby("users", sort=False):
        colour = USER_COLOURS[str(users)]
        _draw_band(axes, rows, "length", "filtered_recall", f"{users} users", colour)
    _scale_x(axes, curve["length"])
    axes.set_ylim(0, 1.15 * curve["ci_high"].max())
    return figure


def plot_cir(table: pd.DataFrame) -> Figure:
    figure, axes = _blank(TITLES["train_degree"], TITLES["mean_cir"])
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
    return figure


def plot_history(history: pd.DataFrame, columns: list[str], label: str) -> Figure:
    figure, axes = _blank("Epoch", label)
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


def _blank(x_label: str, y_label: str) -> tuple[Figure, Axes]:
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
    """In inches. The axes and the room for their labels are always as high."""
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
    """Levels depend on the users alone, so one line serves all models."""
    level = table.groupby("group")[[x, y]].mean().sort_values(x)
    marker = "_" if len(level) == 1 else ""
    axes.plot(level[x], level[y], ls=dashes, c=GREY, marker=marker, ms=20, label=y)


def _scale_x(axes: Axes, values: pd.Series) -> None:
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
    """Chance levels near 0.001 and ceilings near 1 both stay in view."""
    axes.set_yscale("function", functions=(_signed_root, lambda y: y * np.abs(y)))
    axes.set_yticks(ROOT_TICKS, [f"{tick:g}" for tick in ROOT_TICKS])
    axes.set_ylim(0, 1.08 * max(top, 0.1))


def _signed_root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))

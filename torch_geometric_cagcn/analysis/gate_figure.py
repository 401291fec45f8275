"""The figure of a fitted gate."""

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from torch_geometric.data import Data, HeteroData

from torch_geometric_cagcn.analysis.auditing.report import COLOURS, GREY
from torch_geometric_cagcn.gate.inputs import INPUTS
from torch_geometric_cagcn.gate.network import INTO_ITEMS, INTO_USERS
from torch_geometric_cagcn.transforms import CIRGate

_NUM_BINS = 12
# For each direction, the inputs along the horizontal axes. The terms of a target's CIR
# compare the source with the target's other neighbours.
_INPUTS = {
    INTO_ITEMS: ("user_mean", "user_degree", "item_degree"),
    INTO_USERS: ("item_mean", "item_degree", "user_degree"),
}
_LABELS = "CIR without the edge, plus 0.001", "Source's degree", "Target's degree"


@torch.no_grad()
def plot_gate(gate: CIRGate, data: Data | HeteroData) -> Figure:
    """Plots a fitted gate's factor against CIR and against both ends' degrees, with a
    row for each direction.

    A line is the median of the edges in a bin, and a band holds the middle half of
    them. CIR and degrees are correlated, so a slope in one may be due to another: the
    dashed line is the factor that the degrees alone predict.

    Args:
        gate (CIRGate): The gate.
        data (Data or HeteroData): The graph whose edges are shown.
    """
    edges = gate.graph_of(data).edges
    factors = gate.factors(edges).cpu().numpy()
    inputs = pd.DataFrame(edges.inputs("cir").cpu().numpy(), columns=INPUTS["cir"])
    titles = {INTO_ITEMS: "Factor into items", INTO_USERS: "Factor into users"}
    if edges.homogeneous:
        titles = {INTO_ITEMS: "Factor"}

    figure = Figure(figsize=(10, 3 * len(titles)), layout="constrained")
    grid = figure.subplots(len(titles), len(_LABELS), sharey="row", squeeze=False)
    for row, (direction, title) in zip(grid, titles.items(), strict=True):
        factor = factors[:, direction]
        is_wide = np.quantile(factor, 0.95) > 20 * np.quantile(factor, 0.05)
        for axes, name, label in zip(row, _INPUTS[direction], _LABELS, strict=True):
            _draw_band(axes, np.exp(inputs[name]), factor, COLOURS[direction])
            axes.set(xlabel=label, xscale="log", yscale="log")
            _decimal_ticks(axes.xaxis, (1, 3))
            _decimal_ticks(axes.yaxis, (1, 2, 5) if is_wide else (1, 1.5, 2, 3, 5, 7))
            axes.axhline(1, color="#eaecf0", zorder=0)
            axes.spines[["top", "right"]].set_visible(False)
        cir = np.exp(inputs[_INPUTS[direction][0]])
        expected = _binned(cir, _explained_by_degrees(inputs, factor)).median()
        row[0].plot(expected.x, expected.y, "--", c=GREY, label="from degrees alone")
        row[0].set_ylabel(title)
    grid[0, 0].legend(frameon=False)
    return figure


def _decimal_ticks(axis: Axis, multiples: tuple[float, ...]) -> None:
    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _binned(x: pd.Series, y: np.ndarray) -> "pd.api.typing.DataFrameGroupBy":
    bins = np.ceil(x.rank(pct=True) * _NUM_BINS)  # Equal values share a bin.
    return pd.DataFrame({"x": x, "y": y}).groupby(bins.to_numpy())


def _draw_band(axes: Axes, x: pd.Series, y: np.ndarray, colour: str) -> None:
    bins = _binned(x, y)
    middle, low, high = (bins.quantile(share) for share in (0.5, 0.25, 0.75))
    axes.plot(middle.x, middle.y, "o-", color=colour, markersize=3)
    axes.fill_between(middle.x, low.y, high.y, color=colour, alpha=0.2, linewidth=0)


def _explained_by_degrees(inputs: pd.DataFrame, factor: np.ndarray) -> np.ndarray:
    """A least-squares fit of the logarithm, quadratic in each of the degree inputs."""
    degrees = inputs[list(INPUTS["degree"])].to_numpy(np.float64)
    design = np.column_stack([degrees, degrees**2, np.ones(len(degrees))])
    return np.exp(design @ np.linalg.lstsq(design, np.log(factor), rcond=None)[0])

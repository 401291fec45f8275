"""The audit as one HTML page that needs no script and no network."""

import base64
import io
from itertools import cycle
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from torch_geometric_cagcn.analysis.auditing import plots, wording
from torch_geometric_cagcn.analysis.auditing.link_check import NEGATIVES
from torch_geometric_cagcn.analysis.auditing.novelty import MAX_RECALL_LOSS
from torch_geometric_cagcn.analysis.auditing.statistics import THIN
from torch_geometric_cagcn.analysis.auditing.verdict import Verdict

DASH = "\N{EN DASH}"


def render_report(
    audit: Any, tables: dict[str, pd.DataFrame], degree: str, note: str
) -> str:
    """``degree`` names the column against which the metrics are drawn."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(
            "torch_geometric_cagcn.analysis.auditing", "report"
        ),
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
        "svg": _data_address,
    }
    return environment.get_template("report.html.jinja").render(
        audit=audit,
        k=audit.k,
        note=note,
        degree=degree,
        tables=tables,
        curves=_training_curves(tables["history"]),
        colours=dict(zip(audit.verdicts, cycle(plots.COLOURS))),
        gauge=_gauge,
        plots=plots,
        wording=wording,
        thin=THIN,
        negatives=NEGATIVES,
        max_recall_loss=MAX_RECALL_LOSS,
    )


def _formatted(value: float | None, style: str) -> str:
    if value is None or pd.isna(value):
        return DASH
    return format(value, style).replace("-", "\N{MINUS SIGN}")


def _data_address(figure: Figure) -> str:
    """As an image, a figure shares no ids or styles with the page or its neighbours."""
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
        curves["Training loss"] = plots.plot_history(history, ["loss"], "Loss")
    if shown := [name for name in measured if name.startswith(("recall@", "ndcg@"))]:
        figure = plots.plot_history(history, shown, "Validation score")
        curves["Validation scores"] = plots.with_legend(figure)
    return curves

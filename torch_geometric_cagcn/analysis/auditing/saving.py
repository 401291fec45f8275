"""An audit as the texts of ``audit.json`` and ``report.html``."""

import json
import math
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from torch_geometric_cagcn.analysis.auditing import wording
from torch_geometric_cagcn.analysis.auditing.report import render_report

if TYPE_CHECKING:
    from torch_geometric_cagcn.analysis.auditing.result import Audit

USER_TRAITS = ("train_degree", "test_degree", "mean_cir")


def audit_texts(
    audit: "Audit", degree: str, note: str, history: pd.DataFrame
) -> dict[str, str]:
    """``degree`` names the column that divides light from heavy users."""
    tables = {
        "overall": audit.overall(),
        "new_users": audit.new_users(),
        **{f"by_{trait}": audit.breakdown(trait) for trait in USER_TRAITS},
        "by_popularity": audit.item_breakdown(),
        "exposure": audit.exposure(),
        "new_user_exposure": audit.new_user_exposure(),
        "concentration": audit.concentration(),
        "novelty": audit.novelty_curve(),
        "cir": audit.cir_breakdown(),
        "comparisons": audit.compare(degree),
        "history": history,
    }
    facts = {
        "k": audit.k,
        "note": note,
        "findings": audit.findings,
        "reading": audit.reading,
        "verdicts": {
            name: {**asdict(verdict), "text": wording.paragraph(verdict, audit.k)}
            for name, verdict in audit.verdicts.items()
        },
        "causes": audit.causes,
        "experiments": audit.experiments,
        "suggested_novelty": audit.suggested_novelty,
        "counts": audit.counts,
        "list_counts": audit.list_counts,
        **tables,
    }
    return {
        "audit.json": json.dumps(_as_json(facts), indent=2, allow_nan=False) + "\n",
        "report.html": render_report(audit, tables, degree, note),
    }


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

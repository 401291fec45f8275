"""The folder that a training run leaves, and its summary."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from torch_geometric_cagcn.files import atomic_path

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender

CHECKPOINT = "checkpoint.safetensors"
_REPORTS = ("metrics.json", "history.csv", "report.html", "audit.json", "per_user.csv")
# Marks a folder whose results are incomplete, or about to be replaced.
_UNFINISHED = ".unfinished"


def is_unfinished(out: Path) -> bool:
    return _holds(out, CHECKPOINT, _UNFINISHED)


def is_finished(out: Path) -> bool:
    return _holds(out, "metrics.json") and not is_unfinished(out)


def holds_results(out: Path) -> bool:
    return _holds(out, "model.safetensors", *_REPORTS)


def _holds(out: Path, *names: str) -> bool:
    # Unlike `Path.exists`, this does not fail on a folder that may not be entered.
    return any(os.path.exists(out / name) for name in names)


@contextmanager
def replacing(out: Path) -> Iterator[None]:
    """Keeps an earlier run's results from passing for those of a killed new one."""
    if not is_finished(out):
        yield
        return
    (out / _UNFINISHED).touch()
    try:
        yield
    except Exception:
        (out / _UNFINISHED).unlink(missing_ok=True)
        raise


def write_model(model: "Recommender", out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    (out / _UNFINISHED).touch()
    model.save(out)
    for name in _REPORTS:  # Those of an earlier model would now mislead.
        (out / name).unlink(missing_ok=True)


def write_results(
    model: "Recommender", out: Path, spreadsheet_safe: bool = False
) -> None:
    import pandas as pd

    from torch_geometric_cagcn.data import write_csv

    write_model(model, out)
    if model.history:
        write_csv(pd.DataFrame(model.history), out / "history.csv")
    if "popularity" in model.metrics:
        model.audit().save(out, spreadsheet_safe=spreadsheet_safe)
    with atomic_path(out / "metrics.json") as scratch:
        facts = model.metrics | {"settings": asdict(model.settings)}
        scratch.write_text(json.dumps(facts, indent=2) + "\n")
    (out / CHECKPOINT).unlink(missing_ok=True)
    (out / _UNFINISHED).unlink()


def summary(model: "Recommender", out: Path) -> str:
    from torch_geometric_cagcn.training.search import describe

    settings, metrics = model.settings, model.metrics
    epochs = f" epochs={settings.stop_epoch}" if settings.stop_epoch else ""
    lines = [f"Settings: {describe(settings)}{epochs}", ""]
    if "popularity" not in metrics:
        return "\n".join([*lines, f"Wrote the model, with no test score, to {out}"])

    names = [f"{n}@{settings.k}" for n in ("recall", "ndcg", "precision", "hit_rate")]
    lines.append(f"{'Test':12}" + "".join(f"{name:>14}" for name in names))
    for label, scores in {
        "model": metrics,
        "popularity": metrics["popularity"],
    }.items():
        lines.append(f"{label:12}" + "".join(f"{scores[n]:14.4f}" for n in names))
    lines.append("")
    if settings.protocol == "published":
        lines.append("Published protocol: the test data shaped negatives and stopping.")
    lines.append(f"Wrote model.safetensors, metrics.json and report.html to {out}")
    return "\n".join(lines)

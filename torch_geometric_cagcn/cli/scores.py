"""What a training run prints at its end."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender


def score_table(model: "Recommender", out: Path) -> str:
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

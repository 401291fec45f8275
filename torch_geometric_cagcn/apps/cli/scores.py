"""The summary that a training run prints at its end."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_geometric_cagcn.apps.recommender.fit.grids import describe, trial_key

if TYPE_CHECKING:
    from torch_geometric_cagcn import Recommender

_BASELINES = ("popularity", "recent_popularity", "own_items")
_SPLITS = {
    "random": "at random",
    "time": "by time",
    "last": "each user's last items",
    "order": "each user's last share",
}


def score_table(model: "Recommender") -> str:
    """The chosen settings, and the test scores beside those of the baselines."""
    settings, metrics = model.settings, model.metrics
    epochs = f" epochs={settings.stop_epoch}" if settings.stop_epoch else ""
    lines = [f"Settings: {describe(trial_key(settings))}{epochs}"]
    if check := metrics.get("second_stage"):
        lines.append(f"Second stage: {_second_stage_outcome(check, settings.k)}")
    if check := metrics.get("gate"):
        outcome = "kept" if check["kept"] else "left out"
        lines.append(f"Gate: {outcome}, by a check on {check['users']:,} users")
    lines.append(f"Held out: {_how_held_out(model)}")
    if total := metrics.get("sampled_from_users"):
        lines.append(
            f"Scored on a sample of its {total:,} users; --max-test-users 0 takes all"
        )
    lines.append("")
    if "popularity" not in metrics:
        return "\n".join(lines)

    names = [f"{n}@{settings.k}" for n in ("recall", "ndcg", "precision", "hit_rate")]
    known, new = metrics["known_users"], metrics["new_users"]
    lines.append(f"{'Test':24}" + "".join(f"{name:>14}" for name in names))
    lines += _section("known users", known, names)
    if settings.repeats:
        lines += _section("of them, on repeats", metrics["repeat_items"], names)
        lines += _section("of them, on new items", metrics["new_items"], names)
    if metrics.get("cold_items", {}).get("users"):
        lines += _section("of them, on cold items", metrics["cold_items"], names)
        lines += _section("of them, on the other items", metrics["warm_items"], names)
    if new["users"]:
        lines.append(f"{new['users']:,} new users, who get what is popular now")
        lines += [
            _row("as served", new, names),
            _row("popularity", new["popularity"], names),
        ]
    lines += ["", *_losses(known, names[0])]
    if settings.protocol == "published":
        lines.append("Published protocol: negatives and stopping used the test data.")
    return "\n".join(lines)


def files_written(model: "Recommender", out: Path) -> str:
    if "popularity" not in model.metrics:
        return f"Wrote the model, with no test score, to {out}"
    if model.provenance.audit:
        return f"Wrote model.safetensors, metrics.json and report.html to {out}"
    return f"Wrote model.safetensors and metrics.json to {out}"


def _how_held_out(model: "Recommender") -> str:
    how, reading = _SPLITS[model.metrics["split"]], model.provenance.reading
    if (
        model.provenance.split == "auto"
        and reading.num_columns
        and reading.time_kind is None
    ):
        return f"{how}, since no times were read"
    return how


def _second_stage_outcome(check: dict[str, Any], k: int) -> str:
    if "first_stage" not in check:
        return "left out, since too few users can train it"
    before, after = (check[f"{n}_stage"][f"recall@{k}"] for n in ("first", "second"))
    outcome = "kept" if check["kept"] else "left out"
    if check["kept"] and after < before:
        outcome = "kept, since it does not clearly lose"
    return (
        f"{outcome}; recall@{k} {before:.4f} without "
        f"it and {after:.4f} with it, on {check['users']:,} validation users"
    )


def _section(group: str, scores: dict[str, Any], names: list[str]) -> list[str]:
    if not scores["users"]:
        return []
    rows = {"model": scores} | {n: scores[n] for n in _BASELINES if n in scores}
    return [
        f"{scores['users']:,} {group}",
        *(_row(*row, names) for row in rows.items()),
    ]


def _row(label: str, scores: dict[str, float], names: list[str]) -> str:
    cells = "".join(f"{scores[name]:14.4f}" for name in names)
    return f"  {label.replace('_', ' '):22}{cells}"


def _losses(known: dict[str, Any], metric: str) -> list[str]:
    if not known["users"]:
        return ["No test user has a history, so the model itself has no score."]
    return [
        f"The model does not beat {name.replace('_', ' ')} on {metric}."
        for name in _BASELINES
        if name in known and known[name][metric] >= known[metric]
    ]

"""The audit's findings in plain words."""

import pandas as pd

from torch_geometric_cagcn.analysis.auditing.verdict import Verdict
from torch_geometric_cagcn.metrics.ranking import DEPTH_FACTOR

TITLES = {
    "recall": "Recall",
    "precision": "Precision",
    "f1": "F1",
    "ndcg": "NDCG",
    "ndcg_full": "NDCG (all places)",
    "hit_rate": "Hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "filtered_recall": "Filtered recall",
    "train_degree": "Training interactions",
    "test_degree": "Test interactions",
    "mean_cir": "Mean CIR",
}

REFERENCES = {
    "popularity": "plain popularity",
    "neighbourhood": "a simple neighbourhood model",
}
ORIGINS = {
    "metric": "The metric",
    "data": "The data",
    "model": "The model",
    "no_gap": "No gap",
    "cannot_tell": "Cannot tell",
}

# What each count means, and the rule that was applied.
IRREGULARITIES = {
    "missing_users": "test users without a list (left out)",
    "unknown_users": "unknown users (their lists ignored)",
    "unknown_items": "entries with an unknown item (scored as misses)",
    "unranked": "entries without a rank or score (placed last, in the order given)",
    "repeats": "repeated entries (removed; later ones moved up)",
    "seen_items": "items seen in training (removed; later ones moved up)",
    "short_lists": "lists shorter than the cut-off (empty places scored as misses)",
    "skipped_users": "users without test interactions (left out)",
    "test_only_users": "users who occur only in the test data (scored apart)",
    "test_only_items": "items that occur only in the test data (kept as targets)",
    "pairs_in_train_and_test": "pairs in both training and test data (not targets)",
    "learned_pairs": "other test pairs that a model has learned (not targets)",
}


def scores(users: pd.DataFrame, num_new_users: int, k: int) -> list[str]:
    """A line for the known ones among a model's scored users, and one for the new."""

    def line(who: str, rows: pd.DataFrame) -> str:
        return (
            f"{len(rows):,} {who} {'user' if len(rows) == 1 else 'users'}: "
            f"Recall@{k} {rows['recall'].mean():.4f}, "
            f"NDCG@{k} {rows['ndcg'].mean():.4f}."
        )

    known, new = users[users["train_degree"] > 0], users[users["train_degree"] == 0]
    if known.empty:
        return [line("new", new), "No test user has a history."]
    lines = [line("known", known)]
    if len(new):
        lines.append(line("new", new))
    if len(new) < num_new_users:
        lines.append(f"New users without a list: {num_new_users - len(new):,}.")
    if num_new_users:
        lines.append("Findings are for known users.")
    return lines


def paragraph(verdict: Verdict, k: int) -> str:
    return " ".join([headline(verdict), *explanation(verdict, k)])


def headline(verdict: Verdict) -> str:
    if verdict.outcome == "effect" and verdict.interval is not None:
        if verdict.interval[0] > 0:
            return "Serves heavy users better than light users."
        return "Serves light users better than heavy users."
    alike = f"light and heavy users alike, to within {_size(verdict.margin)}."
    if verdict.outcome == "none":
        return f"Serves {alike}"
    return f"Cannot tell whether it serves {alike}"


def explanation(verdict: Verdict, k: int) -> list[str]:
    """The sentences that follow the headline."""
    if verdict.interval is None:
        return ["All scored users are equally active, so there is nobody to compare."]
    span = interval_in_words(*verdict.interval)
    if verdict.gap is None:
        known = f"; it is {span}" if verdict.reason is None else ""
        return [
            f"The lists end too early to put one number on the gap{known}.",
            depth_advice(verdict.depth_needed or k, k),
        ]

    sentences = [
        f"With the metric's own bias removed, the gap is {lead(verdict.gap)} (95% "
        f"interval: {span})."
    ]
    if verdict.reason == "chance_level":
        sentences.append("The lists are not clearly better than random ones.")
        return sentences
    if verdict.reason == "wide_interval":
        sentences.append(
            "That interval reaches both inside and outside the margin of "
            f"{_size(verdict.margin)}; more test users would narrow it."
        )
        if verdict.depth_needed:
            sentences.append(depth_advice(verdict.depth_needed, k))
    sentences += [
        _attribution(f"{TITLES[metric]}@{k}", verdict.parts[metric])
        for metric in ("recall", "ndcg")
    ]
    return sentences


def irregularities(counts: dict[str, int]) -> list[str]:
    return [
        f"{text.capitalize()}: {counts[key]:,}."
        for key, text in IRREGULARITIES.items()
        if counts.get(key)
    ]


def depth_advice(depth: int, k: int) -> str:
    advice = f"Lists of {depth:,} unseen items would be deep enough for every user"
    usual = DEPTH_FACTOR * k
    return f"{advice}; {usual:,} are often enough." if depth > usual else f"{advice}."


def _attribution(title: str, part: dict) -> str:
    gap, bias = part["gap"], part["from_metric"]
    points = f"{abs(bias) * 100:.1f} points"
    if gap * bias < 0:
        return f"{title} shows only {lead(gap)}; the metric hides {points} more."
    if abs(bias) > abs(gap):
        return f"{title} shows {lead(gap)}, but only because of the metric ({points})."
    return f"{title} shows {lead(gap)}, of which {points} come from the metric."


def interval_in_words(low: float, high: float) -> str:
    if low < 0 < high:
        return f"{-low:,.1%} for light to {high:,.1%} for heavy"
    near, far = sorted((abs(low), abs(high)))
    return f"{near:,.1%} to {far:,.1%}"


def lead(gap: float, digits: int = 1) -> str:
    return f"{abs(gap):.{digits}%} in favour of {'heavy' if gap > 0 else 'light'} users"


def share(value: float) -> str:
    return f"{value:.0%}" if value >= 0.095 else f"{value:.1%}"


def _size(share: float) -> str:
    return f"{share * 100:g}%"

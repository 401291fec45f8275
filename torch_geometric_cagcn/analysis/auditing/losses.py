"""Saying so when a model is no better than what needs no model."""

from collections.abc import Mapping

import pandas as pd

BASELINES = ("popularity", "recent_popularity", "own_items")


def losses_to_baselines(
    models: Mapping[str, pd.DataFrame], references: Mapping[str, pd.DataFrame], k: int
) -> list[str]:
    """Of the first model, from tables with a row for each user. The ``references`` have
    only the filtered recall.
    """
    first = next(iter(models))
    if first in BASELINES:
        return []
    sentences = []
    for name in BASELINES:
        if name in models:
            other = models[name]
            metric, title = "recall", "Recall"
        elif name in references:
            other = references[name]
            metric, title = "filtered_recall", "filtered recall"
        else:
            continue
        ours, theirs = models[first][metric].align(other[metric], join="inner")
        if theirs.mean() >= ours.mean():
            sentences.append(
                f"{first} does not beat {name.replace('_', ' ')}: its {title}@{k} is "
                f"{ours.mean():.4f}, against {theirs.mean():.4f}."
            )
    return sentences

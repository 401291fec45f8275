"""What two remedies buy: novelty for the tail, and weighting users in the second stage.

python -m benchmarks.remedies gowalla --root DIR [--preset fast]

One model is fitted. Its second stage is then trained again on the same examples, with
those of the light or of the heavy half of the users weighted up.
"""

import argparse
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from benchmarks.datasets import train_and_test
from benchmarks.harness import header, row
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.analysis import audit
from torch_geometric_cagcn.apps.ranker.learning import train_ranker
from torch_geometric_cagcn.apps.recommender.fit import second_stage

WEIGHTS = [("light", 4), ("heavy", 4), ("heavy", 16)]


def show_novelty(model, train, test):
    header("Novelty", "Recall@20", "Change", "Tail's slots", "Change")
    curve = audit(train, test, {"m": model.recommend(k=200)}).novelty_curve()
    for each in curve[curve["users"] == "all"].itertuples():
        gain = each.tail_share / curve["tail_share"][0] - 1
        cells = f"{each.recall:.4f}", f"{each.recall_change:+.1%}"
        row(each.novelty, *cells, f"{each.tail_share:.1%}", f"{gain:+.0%}")


def weighted_lists(model, half, weight, ranker, examples, *training):
    degree = examples.context[:, ranker.context_names.index("user_degree")]
    is_chosen = (degree > degree.median()) == (half == "heavy")
    weights = 1 + (weight - 1) * is_chosen.float()
    target = examples.target * (weights / weights.mean())[:, None]
    train_ranker(
        ranker := deepcopy(ranker), examples._replace(target=target), *training
    )
    fitted = model._state.model
    ranked = fitted.ranked_by(ranker, fitted.second_stage.extractor)
    other = replace(model._state, model=ranked)
    with patch.object(model, "_fitted", other):
        return model.recommend(k=200)


def show_weighting(model, train, test, training):
    recs = {f"{h} x{w}": weighted_lists(model, h, w, *training) for h, w in WEIGHTS}
    result = audit(train, test, recs | {"equal": model.recommend(k=200)})
    gains = result.compare(groups="equal_users", num_groups=2)
    gains = gains.query("metric == 'recall' and baseline == 'equal'")
    header("Weights", "Gap", "Recall@20 gained: all", "light", "heavy")
    for name, verdict in result.verdicts.items():
        cells = [
            f"{each.difference:+.4f} ± {each.ci_high - each.difference:.4f}"
            for each in gains[gains["model"] == name].itertuples()
        ]
        row(name, f"{verdict.gap:+.1%}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", help="a data set without times")
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--search-seconds", type=float)
    parser.add_argument("--no-rerank", dest="rerank", action="store_false")
    args = parser.parse_args()
    options = {"rerank": args.rerank, "search_seconds": args.search_seconds}
    train, test = train_and_test(args.name, args.root)
    with patch.object(second_stage, "train_ranker", wraps=train_ranker) as spy:
        model = Recommender(args.preset, **options).fit(train)
    show_novelty(model, train, test)
    if model.settings.rerank:
        show_weighting(model, train, test, spy.call_args.args)

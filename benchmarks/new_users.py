"""New users served from their history, against a model that was trained on them.

python -m benchmarks.new_users --root DIR [NAME...]

Every tenth user is left out of training. Both models are first stages of `fast`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import train_and_test
from benchmarks.harness import header, row
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.data import Interactions


def as_table(log: Interactions) -> pd.DataFrame:
    users, items = log.edge_index
    return pd.DataFrame({"user": log.user_ids[users], "item": log.item_ids[items]})


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("names", nargs="*", default=["citeulike-a", "ml-latest-small"])
parser.add_argument("--root", type=Path, required=True)
args = parser.parse_args()

header("Data", "Users", "Recall@20 as new users", "Recall@20 after retraining")
for name in args.names:
    train, test = map(as_table, train_and_test(name, args.root))
    truth = test.groupby("user").item.agg(set)[::10]
    without = Recommender("fast", rerank=False).fit(
        train[~train.user.isin(truth.index)]
    )
    retrained = Recommender("fast", rerank=False).fit(train)
    histories = train[train.item.isin(without.item_ids)].groupby("user").item.agg(list)
    recalls = [
        [
            len(liked & set(lists.item)) / len(liked)
            for lists in (
                without.recommend(history=histories[user]),
                retrained.recommend(user),
            )
        ]
        for user, liked in truth.items()
    ]
    row(name, len(truth), *(f"{mean:.4f}" for mean in np.mean(recalls, axis=0)))

"""How fast a saved model answers.

python -m benchmarks.serving DIR

DIR is the output of `cagcn train` on data with at least 5,000 items.
"""

import argparse
import itertools
import subprocess
import sys

import numpy as np

from benchmarks.harness import duration, header, measure, row, timed
from torch_geometric_cagcn import Recommender

BATCH = 1000

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("folder")
folder = parser.parse_args().folder

model, rng = Recommender.load(folder), np.random.default_rng(0)
batch = rng.choice(model.user_ids, BATCH, replace=False).tolist()
allow = rng.choice(model.item_ids, 5000, replace=False).tolist()
log, users = model._state.model.log, itertools.cycle(batch)
own = log.select(model._state.catalogue.require("user", batch)).pairs
histories = np.split(model.item_ids[own.col.numpy()].to_numpy(), own.ptr[1:-1].numpy())
sessions = {f"session {n}": items.tolist() for n, items in enumerate(histories)}
first_list = (
    "from torch_geometric_cagcn import Recommender;"
    f"Recommender.load({folder!r}).recommend({batch[0]!r})"
)


def process(program: str):
    return lambda: subprocess.run([sys.executable, "-c", program], check=True)


header("Request", "Time for a list")
for label, request, count in (
    ("One known user", lambda: model.recommend(next(users)), 1),
    ("with 5,000 items allowed", lambda: model.recommend(next(users), allow=allow), 1),
    ("1,000 known users", lambda: model.recommend(batch), BATCH),
    (
        "1,000 sessions of the same items",
        lambda: model.recommend(history=sessions),
        BATCH,
    ),
):
    row(label, duration(measure(request).median / count))

# In turns, since the machine's speed drifts.
programs = {"A new process": first_list, "`import torch` alone": "import torch"}
times = [[timed(process(each))[0] for each in programs.values()] for _ in range(7)]
for label, seconds in zip(programs, np.median(times, 0), strict=True):
    row(label, duration(seconds))

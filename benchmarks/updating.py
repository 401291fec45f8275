"""`update` beside a full refit, on the future of a log with times.

python -m benchmarks.updating --root DIR [JOB]

A model is fitted on all but the last twentieth of the past, and then takes that in: by
one update, by ten in a row, and by a refit with its settings.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.datasets import JOBS, read_job
from benchmarks.harness import duration, header, row, timed
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.data.fold import percentile

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("job", nargs="?", default="online-retail")
parser.add_argument("--root", type=Path, required=True)
args = parser.parse_args()
warnings.simplefilter("ignore")

data = read_job(args.job, args.root)
users, items, time = data.user, data.item, data.row_time
log = pd.DataFrame(
    {"user": data.user_ids[users], "item": data.item_ids[items], "time": time}
)
log = log.sort_values("time", kind="stable")
past = log[log.time <= percentile(time, 0.9)]
future = log[len(past) :].loc[lambda rows: rows.user.isin(past.user)]
old = past[past.time <= percentile(past.time.to_numpy(), 0.95)]
new = past[len(old) :]

header("The last twentieth", "Recall@20", "Time")
with tempfile.TemporaryDirectory() as folder:
    first = Recommender(repeats=JOBS[args.job].repeats)
    seconds = timed(lambda: first.fit(old))[0]
    first.save(folder)
    row("Left out", "", f"{duration(seconds)} to search and fit")
    for label, batches, refit in (
        ("One update", 1, False),
        ("Ten updates", 10, False),
        ("A refit", 1, True),
    ):
        model = Recommender.load(folder)
        times = [
            timed(
                lambda m=model, r=rows, full=refit: m.update(new.iloc[r], refit=full)
            )[0]
            for rows in np.array_split(np.arange(len(new)), batches)
        ]
        recall = model.evaluate(future)["recall@20"]
        row(label, f"{recall:.4f}", duration(np.mean(times)) + " each" * (batches > 1))

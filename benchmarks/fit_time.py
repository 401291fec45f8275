"""The whole command beside another checkout of the package, such as the last release.

python -m benchmarks.fit_time --root DIR --other CHECKOUT [NAME...] [--preset fast]

Each runs on one thread, and the time is its CPU time. Gowalla and Loseit are given only
their training files, and are scored from the lists of `cagcn recommend`.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.datasets import ALL_ALIKE, JOBS, train_arguments
from benchmarks.harness import header, row
from torch_geometric_cagcn.data import read_interactions

PUBLISHED = {
    "gowalla": ("train.txt", "test.txt"),
    "loseit": ("train1.txt", "test1.txt"),
}
NAMES = ("ml-latest-small", "citeulike-a", "online-retail", "movietweetings")
HERE = Path(__file__).parents[1]


def cagcn(checkout: Path, *arguments: str) -> tuple[bytes, float]:
    """What the command prints, and its CPU seconds."""
    command = [sys.executable, "-m", "torch_geometric_cagcn", *arguments]
    env = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(checkout)}
    before = os.times()
    done = subprocess.run(
        command, cwd=checkout, env=env, check=True, capture_output=True
    )
    after = os.times()
    user = after.children_user - before.children_user
    return done.stdout, user + after.children_system - before.children_system


def recall_of_lists(csv: bytes, test_file: Path) -> float:
    test = read_interactions(test_file)
    users, items = test.edge_index
    truth = pd.DataFrame({"user": test.user_ids[users], "item": test.item_ids[items]})
    hits = pd.read_csv(io.BytesIO(csv), dtype=str).merge(truth, on=["user", "item"])
    return (hits.user.value_counts() / truth.user.value_counts()).fillna(0).mean()


def measure(checkout: Path, name: str, root: Path, preset: str) -> tuple[float, float]:
    """The Recall@20 and the seconds."""
    if name == "demo":
        arguments = ["demo"]
    elif name in PUBLISHED:
        arguments = ["train", str(root / name / PUBLISHED[name][0]), "--preset", preset]
    else:
        arguments = ["train", *train_arguments(name, root), "--preset", preset]
    if checkout != HERE:  # Release 0.2 has no other way, and no such flag.
        arguments = [each for each in arguments if each != ALL_ALIKE]
    with tempfile.TemporaryDirectory() as out:
        seconds = cagcn(checkout, *arguments, "--out", out)[1]
        if name in PUBLISHED:
            lists = cagcn(checkout, "recommend", out)[0]
            return recall_of_lists(lists, root / name / PUBLISHED[name][1]), seconds
        metrics = json.loads(Path(out, "metrics.json").read_text())
        return metrics["known_users"]["recall@20"], seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    everything = [*NAMES, *PUBLISHED, "demo"]
    parser.add_argument("names", nargs="*", default=everything, help=", ".join(JOBS))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--other", type=Path)
    parser.add_argument("--preset", default="default")
    args = parser.parse_args()
    checkouts = [HERE, args.other] if args.other else [HERE]
    header("Data", "Recall@20", "Time", "The other's", "Its time", "Ratio")
    for name in args.names:
        found = [
            measure(each, name, args.root.resolve(), args.preset) for each in checkouts
        ]
        cells = [cell for r, s in found for cell in (f"{r:.4f}", f"{s:.1f} s")]
        row(name, *cells, f"{found[0][1] / found[-1][1]:.2f}")

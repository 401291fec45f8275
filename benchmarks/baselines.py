"""`cagcn train` beside ALS, EASE and item-kNN, all tuned on the same validation data.

python -m benchmarks.baselines --root DIR [JOB...] [--only ours|peers]

On a split by time, ALS and EASE also run with older interactions decayed.
"""

import argparse
import warnings
from pathlib import Path

from benchmarks import peers
from benchmarks.datasets import JOBS, read_job, train_command
from benchmarks.harness import header, row
from torch_geometric_cagcn.data.job_splits import make_splits

NAMES = ("recall@20", "ndcg@20")


def show_ours(name: str, root: Path) -> None:
    metrics, times = train_command(name, root)
    known = metrics["known_users"]
    note = f"{times}, {known['users']:,} users"
    row(name, "ours", *(f"{known[each]:.4f}" for each in NAMES), note)
    for baseline in "popularity", "recent_popularity", "own_items":
        if baseline in known:
            row(name, baseline, *(f"{known[baseline][each]:.4f}" for each in NAMES), "")


def show_peers(name: str, root: Path) -> None:
    job = JOBS[name]
    splits = make_splits(read_job(name, root), split=job.split, repeats=job.repeats)[0]

    def show(label, peer, ladders, start=()):
        best = peers.tuned(peer, ladders, splits.val, job.repeats, start)
        scores = peers.score(peer, splits.test, job.repeats, **best)
        row(name, label, *(f"{value:.4f}" for value in scores), best)
        return best

    ease, als = show("EASE", peers.ease, peers.EASE), show("ALS", peers.als, peers.ALS)
    if splits.kind == "random":
        show("item-kNN", peers.item_knn, peers.KNN)
    else:
        ladders = {"recent_items": peers.RECENT_ITEMS} | peers.EASE
        show("EASE, decayed", peers.ease, ladders, ease)
        show(
            "ALS, decayed", peers.als, {"half_life": peers.HALF_LIVES} | peers.ALS, als
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--only", choices=["ours", "peers"])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    header("Data", "Model", *NAMES, "Time, or chosen settings")
    for name in args.jobs:
        if args.only != "peers":
            show_ours(name, args.root)
        if args.only != "ours":
            show_peers(name, args.root)

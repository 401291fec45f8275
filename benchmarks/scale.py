"""The whole of `cagcn train --preset fast`, on synthetic skewed graphs of growing size.

python -m benchmarks.scale [--millions 1 10] [--ranks 1 2] [FLAG...]

The graphs have 50 edges a user and 100 an item. Each rank has one thread. Further
flags go to the command. Such graphs leave a second stage little to learn, so it is
kept whatever its check says.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import duration, header, row, timed, train
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps.recommender.fit import costs
from torch_geometric_cagcn.data import synthetic_graph, write_csv

SAMPLE = 4096
PROGRAM = "-m", "benchmarks.with_second_stage"


def write(path: Path, edges: int, skew: float) -> None:
    data = synthetic_graph(edges // 50, edges // 100, edges, edges // 50_000 + 1, skew)
    users, items = data["to"].edge_index.numpy()
    write_csv(pd.DataFrame({"user": users, "item": items}), path)


def served(folder: Path) -> tuple[str, str]:
    """The estimate of the run's memory, and the time for a list among many."""
    model = Recommender.load(folder)
    degrees = costs.Degrees(model._state.model.log.pairs)
    settings, kinds = model.settings, list(model._state.model.blend.scorers)
    is_audited = (folder / "report.html").exists()
    estimate = costs.memory_needed(degrees, settings, kinds, is_audited)
    users = model.user_ids[:: len(model.user_ids) // SAMPLE + 1]
    model.recommend(users[:100])
    seconds = timed(lambda: model.recommend(users))[0]
    return f"{estimate / 1e9:.1f} GB", duration(seconds / len(users))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--millions", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--ranks", type=int, nargs="+", default=[1])
    parser.add_argument("--skew", type=float, default=0.5)
    args, flags = parser.parse_known_args()
    header("Edges", "Ranks", "Time", "CPU time", "Peak", "Estimate", "A list")
    with tempfile.TemporaryDirectory() as name:
        file, out = Path(name, "edges.csv"), Path(name, "out")
        for millions in args.millions:
            write(file, millions * 10**6, args.skew)
            arguments = file, "--preset", "fast", *flags
            for ranks in args.ranks:
                run = train(*arguments, out=out, ranks=ranks, program=PROGRAM)
                row(f"{millions}M", ranks, *run.costs, *served(out))

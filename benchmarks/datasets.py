"""The real data sets of the accuracy benchmarks, as training and test interactions."""

import json
import operator
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import duration
from torch_geometric_cagcn.data import (
    Interactions,
    RandomUserSplit,
    load_benchmark,
    read_interactions,
)

ALL_ALIKE = "--ratings=ignore"
FILES = {
    "citeulike-a": "citeulike-a/users.dat",
    "filmtrust": "filmtrust/ratings.txt",
    "ml-latest-small": "ml-latest-small/ratings.csv",
}


class DataJob(NamedTuple):
    file: str
    split: str = "auto"
    repeats: bool = False
    reading: tuple[tuple[str, object], ...] = ()


_RETAIL = DataJob(
    "online-retail/online_retail.csv.gz",
    reading=(("min_rating", 1)),
)
JOBS = {
    "online-retail": _RETAIL,
    "online-retail-repeats": _RETAIL._replace(repeats=True),
    "movietweetings": DataJob("movietweetings/ratings.dat"),
    "ml-latest-small-last": DataJob(FILES["ml-latest-small"], "last"),
    **{name: DataJob(file, "random") for name, file in FILES.items()},
}


def read_job(name: str, root: Path) -> Interactions:
    job = JOBS[name]
    return read_interactions(root / job.file, ratings="ignore", **dict(job.reading))


def train_arguments(name: str, root: Path) -> list[str]:
    job = JOBS[name]
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in job.reading]
    flags += [f"--split={job.split}", *["--repeats"] * job.repeats]
    if not job.reading:  # The peers take every rating for a like.
        flags.append(ALL_ALIKE)
    return [str(root / job.file), *flags]


def train_command(name: str, root: Path) -> tuple[dict, str]:
    """The metrics and the time of the whole `cagcn train`."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "torch_geometric_cagcn", "train", "--out", out]
        command += train_arguments(name, root)
        before = os.times()
        subprocess.run(command, check=True, stdout=sys.stderr)
        spent = os.times_result(map(operator.sub, os.times(), before))
        cpu = spent.children_user + spent.children_system
        times = f"{duration(spent.elapsed)} ({duration(cpu)} of CPU time)"
        return json.loads(Path(out, "metrics.json").read_text()), times


def train_and_test(
    name: str, root: Path, seed: int = 0
) -> tuple[Interactions, Interactions]:
    """The published split, or else 20% of each user's items for test."""
    files = FILES | {"beauty": "beauty/sequences.txt"}
    if name not in files:
        return load_benchmark(name, root)
    whole = read_interactions(root / files[name], ratings="ignore").replace(feedback={})
    store = RandomUserSplit(0, 0.2, seed)(whole.to_data())[2]["to"]
    train, test = (
        whole.replace(edge_index=edges.numpy(), time=None)
        for edges in (store.edge_index, store.edge_label_index)
    )
    return train, test

"""What the second stage adds without CIR, with its means, and with its terms.

python -m benchmarks.second_stage --root DIR [NAME...] [--preset fast]

All three rankers learn behind the same first stages, and are kept whatever their checks
say. Each column after the first is the gain in test Recall@20 over the one before, with
its paired 95% interval over users.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from torch import Tensor

from benchmarks.datasets import JOBS, read_job
from benchmarks.harness import header, row
from torch_geometric_cagcn.apps.recommender.fit.evaluation import (
    served_by,
    validator_of,
)
from torch_geometric_cagcn.apps.recommender.fit.job import Job
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.apps.recommender.fit.second_stage import RankerTrainer
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data import load_benchmark
from torch_geometric_cagcn.data.job_splits import make_splits


def recalls(name: str, root: Path, preset: str) -> list[Tensor]:
    if name in JOBS:
        data, test, (_, split, repeats, _) = read_job(name, root), None, JOBS[name]
    else:
        (data, test), split, repeats = load_benchmark(name, root), "auto", False
    splits = make_splits(data, None, test, split, repeats=repeats)[0]
    splits = replace(splits, final=splits.known)  # So the job returns the tested model.
    models = []
    for cir in "none", "means", "terms":
        settings = make_settings(preset, repeats=repeats, candidate_cir=cir)
        with patch.object(RankerTrainer, "check", return_value={"kept": True}):
            models.append(Job(splits, settings, JobOptions(audit=False)).run().model)
    models.insert(0, replace(models[0], second_stage=None))
    validator = validator_of(splits.test, replace(settings, max_val_users=2**31))
    return [validator.per_user(served_by(model))["recall@20"] for model in models]


def gain(before, after) -> str:
    change = after - before
    return f"{change.mean():+.4f} ± {1.96 * change.std() / len(change) ** 0.5:.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = ["gowalla", "loseit", "citeulike-a", "online-retail"]
    parser.add_argument("names", nargs="*", default=names)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--preset", default="fast")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    steps = "Without CIR", "With its means", "With its terms"
    header("Data", "First stage", *steps, "In all", "CIR in all")
    for name in args.names:
        found = recalls(name, args.root, args.preset)
        gains = map(gain, found, found[1:])
        totals = f"{found[-1].mean():.4f}", gain(found[1], found[-1])
        row(name, f"{found[0].mean():.4f}", *gains, *totals)

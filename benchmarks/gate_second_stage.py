"""Does a gate help under the second stage?

python -m benchmarks.gate_second_stage --root DIR [NAME...] [--preset fast]

It uses only the training part of each set, of which it holds out a tenth. Cells are
gains in Recall@20, with paired 95% intervals over users.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path

from benchmarks.datasets import train_and_test
from benchmarks.harness import header, row
from benchmarks.second_stage import gain
from torch_geometric_cagcn.apps.recommender.fit.evaluation import (
    served_by,
    validator_of,
)
from torch_geometric_cagcn.apps.recommender.fit.job import Job
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.config.presets import make_settings
from torch_geometric_cagcn.data.job_splits import make_splits


def compare(name: str, root: Path, preset: str) -> None:
    splits = make_splits(train_and_test(name, root)[0], None, None, "random", 0.1)[0]
    splits = replace(splits, final=splits.known)  # So the job returns the tested model.

    def recalls(**changes):
        settings = make_settings(preset, **changes)
        model = Job(splits, settings, JobOptions(audit=False)).run().model
        validator = validator_of(splits.test, replace(settings, max_val_users=2**31))
        stages = replace(model, second_stage=None), model
        return [validator.per_user(served_by(each))["recall@20"] for each in stages]

    plain = recalls(path_gate=False)
    gains = map(gain, plain, recalls(path_gate=True))
    of_table = gain(plain[1], recalls(path_gate=False, gate="cir")[1])
    row(name, f"{plain[1].mean():.4f}", *gains, of_table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    names = ["citeulike-a", "ml-latest-small", "loseit", "gowalla"]
    parser.add_argument("names", nargs="*", default=names)
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--preset", default="fast")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    gates = "Gated paths, first stage", "Gated paths", "Gated embeddings"
    header("Data", "Without a gate", *gates)
    for name in args.names:
        compare(name, args.root, args.preset)

"""What the second stage adds without CIR, with its means, and with its terms.

python -m benchmarks.second_stage --root DIR [NAME...] [--preset fast]

All three rankers learn behind the same first stages. Each column after the first is the
gain in test Recall@20 over the one before, with its paired 95% interval over users.
"""

import argparse
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from torch import Tensor

from benchmarks.datasets import JOBS, read_job
from benchmarks.harness import header, row
from torch_geometric_cagcn.data import load_benchmark
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.recommender.evaluation import served_by, validator_of
from torch_geometric_cagcn.recommender.model import Model
from torch_geometric_cagcn.recommender.reranking import learning
from torch_geometric_cagcn.recommender.tuning.job import Job
from torch_geometric_cagcn.recommender.tuning.presets import make_settings
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions


def seeing(model: Model, cir: str) -> Model:
    return replace(model, settings=replace(model.settings, candidate_cir=cir))


class Ablation(Job):
    """Learns all three rankers, and keeps each whatever its check would say."""

    def recalls(self) -> list[Tensor]:
        """Each test user's Recall@20 from the first stage, and from each ranker."""
        work, choice = self.search()
        settings, kinds = choice.settings, choice.settings.possible_scorers()
        folds, test = list(self.first_stages(work, choice)), self.splits.test
        final = self.refit(test.past, "known", settings, kinds, test)
        validator = validator_of(test, replace(settings, max_val_users=2**31))
        found = [validator.per_user(served_by(final))]
        for cir in "none", "means", "terms":
            stages = ((fold, seeing(model, cir)) for fold, model in folds)
            with patch.object(learning, "_check", return_value={"kept": True}):
                ranker = learning.learn_ranker(stages, self.options)[0]
            found.append(validator.per_user(served_by(ranker.over(seeing(final, cir)))))
        return [each["recall@20"] for each in found]


def recalls(name: str, root: Path, preset: str) -> list[Tensor]:
    if name in JOBS:
        data, test, (_, split, repeats, _) = read_job(name, root), None, JOBS[name]
    else:
        (data, test), split, repeats = load_benchmark(name, root), "auto", False
    settings = make_settings(preset, repeats=repeats)
    splits = make_splits(data, None, test, split, repeats=repeats)[0]
    return Ablation(splits, settings, JobOptions()).recalls()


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

"""How often the audit is right about synthetic rankers whose truth is known.

python benchmarks/audit_calibration.py [--seeds 100] [--users 4000]
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import special, stats
from scipy.integrate import trapezoid
from tqdm import tqdm

from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import interaction_graph

K = 20
RANKERS = {  # Each kind of user's skill, from light to heavy.
    "equal skill": (2, 2, 2, 2),
    "random": (0, 0, 0, 0),
    "worse for light": (1.7, 1.7, 2, 2),
    "worse for heavy": (2, 2, 1.7, 1.7),
}


@dataclass(frozen=True)
class World:
    """Four kinds of users. A test item scores N(skill, 1), and any other N(0, 1)."""

    users_per_kind: int
    num_items: int = 2000
    test_degrees: tuple[int, ...] = (1, 5, 20, 100)
    train_degrees: tuple[int, ...] = (1, 2, 3, 4)

    def split(self):
        """A user holds out the first items of the catalogue, and has seen the last."""
        seen = self._first_items(self.train_degrees)
        seen[1] = self.num_items - 1 - seen[1]
        data = interaction_graph(seen, 4 * self.users_per_kind, self.num_items)
        data["user", "item"].edge_label_index = self._first_items(self.test_degrees)
        return data

    def lists(self, skills, rng):
        """Deep enough to settle every user's filtered recall."""
        depth, blocks = K + max(self.test_degrees), []
        for skill, d, others in self._kinds(skills):
            # The best of the other items, drawn directly as order statistics.
            steps = rng.exponential(size=(self.users_per_kind, depth))
            log_quantile = -np.cumsum(steps / (others - np.arange(depth)), axis=1)
            targets = rng.normal(skill, size=(self.users_per_kind, d))
            scores = np.hstack([targets, special.ndtri_exp(log_quantile)])
            blocks.append(np.argsort(-scores)[:, :depth])
        return torch.from_numpy(np.vstack(blocks))

    def filtered_recall(self, skills):
        """Each kind's expected value, by integration over a test item's score."""
        score = np.linspace(-10, 12, 4001)
        return np.array(
            [
                trapezoid(
                    stats.norm.pdf(score, skill)
                    * stats.binom.cdf(K - 1, others, stats.norm.sf(score)),
                    score,
                )
                for skill, _, others in self._kinds(skills)
            ]
        )

    def gap(self, skills):
        recall = self.filtered_recall(skills)
        excess = recall - self.filtered_recall(RANKERS["random"])
        return (excess[2:].mean() - excess[:2].mean()) / recall.mean()

    def _kinds(self, skills):
        others = self.num_items - np.add(self.test_degrees, self.train_degrees)
        return zip(skills, self.test_degrees, others, strict=True)

    def _first_items(self, degrees):
        degree = torch.tensor(degrees).repeat_interleave(self.users_per_kind)
        return (torch.arange(max(degrees)) < degree[:, None]).nonzero().t()


def calibrate(world, skills, seeds):
    """Shares of the outcomes, of intervals that cover, and of false differences."""
    data, tally = world.split(), Counter(effect=0, none=0, cannot_tell=0)
    gap, recall = world.gap(skills), world.filtered_recall(skills)
    for seed in tqdm(range(seeds), leave=False, disable=None):
        rng = np.random.default_rng(seed)
        twins = {name: world.lists(skills, rng) for name in ("one", "twin")}
        result = audit_split(data, twins, K, groups=world.train_degrees)
        verdict = result.verdicts["one"]
        groups = result.breakdown().query(
            "model == 'one' and metric == 'filtered_recall'"
        )
        differences = result.compare().groupby("metric")["significant"].any()

        tally[verdict.outcome] += 1
        tally["wrong_sign"] += verdict.outcome == "effect" and verdict.gap * gap <= 0
        tally["gap_covered"] += verdict.interval[0] <= gap <= verdict.interval[1]
        is_covered = (groups["ci_low"] <= recall) & (recall <= groups["ci_high"])
        tally["groups_covered"] += is_covered.mean()
        tally["false_difference"] += differences.mean()
    return {"true_gap": gap} | {name: count / seeds for name, count in tally.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--users", type=int, default=4000, help="of each of four kinds")
    args = parser.parse_args()
    rows = {
        name: calibrate(World(args.users), skills, args.seeds)
        for name, skills in RANKERS.items()
    }
    print(pd.DataFrame(rows).to_string(float_format="{:.1%}".format))

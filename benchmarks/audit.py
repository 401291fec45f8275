"""How often the audit is right, on synthetic data whose truth is known."""

from collections import Counter
from dataclasses import dataclass

import click
import numpy as np
import pandas as pd
import torch
from scipy import special, stats
from scipy.integrate import trapezoid
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds
from tqdm import tqdm

from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.data import RandomUserSplit, interaction_graph

K = 20
RANKERS = {  # Each kind of user's skill, from light to heavy.
    "equal skill": (2, 2, 2, 2),
    "random": (0, 0, 0, 0),
    "worse for light": (1.7, 1.7, 2, 2),
    "worse for heavy": (2, 2, 1.7, 1.7),
}
ITEMS, COMMUNITIES = 2000, 10
DRAWS = {"light": (10, 20), "heavy": (25, 50)}
FOCUS, PLANTED_FOCUS, SWAPPED = 0.85, 0.6, 0.3
PLANTS = [(place, half) for place in ("data", "model") for half in DRAWS]

main = click.Group(help=__doc__)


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
        """Ranked lists, long enough to determine every user's filtered recall."""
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
    """The rates of each verdict, of covering intervals, and of false differences."""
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


@main.command()
@click.option("--seeds", default=100)
@click.option("--users", default=4000, help="Of each of the four kinds.")
def calibration(seeds: int, users: int) -> None:
    """The verdicts and intervals for rankers whose true gap is known."""
    rates = {name: calibrate(World(users), RANKERS[name], seeds) for name in RANKERS}
    print(pd.DataFrame(rates).to_string(float_format="{:.1%}".format))


def planted_audit(place, half, num_users, seed):
    """Audits a truncated SVD, on users who mostly take items of their own community.

    A gap is planted in the data by making one half of the users take more items at
    random, or in the model by giving some of that half another user's embedding.
    """
    rng = np.random.default_rng(seed)
    kind = rng.choice(list(DRAWS), num_users)
    is_target = kind == half
    draws = np.where(
        kind == "light", *(rng.integers(*each, num_users) for each in DRAWS.values())
    )
    user = np.repeat(np.arange(num_users), draws)
    focus = np.where(is_target & (place == "data"), PLANTED_FOCUS, FOCUS)
    appeal = 1 / np.arange(10, 10 + ITEMS // COMMUNITIES) ** 0.7
    rank = rng.choice(len(appeal), len(user), p=appeal / appeal.sum())
    own = rank * COMMUNITIES + rng.integers(COMMUNITIES, size=num_users)[user]
    is_own = rng.random(len(user)) < focus[user]
    item = np.where(is_own, own, rng.integers(ITEMS, size=len(user)))
    graph = interaction_graph(np.unique([user, item], axis=1), num_users, ITEMS)
    test = RandomUserSplit(0.0, 0.3, seed)(graph)[2]

    seen = test["user", "item"].edge_index.numpy()
    matrix = csr_array((np.ones(seen.shape[1]), seen), (num_users, ITEMS))
    left, values, right = svds(matrix, COMMUNITIES, random_state=seed)
    if place == "model":
        swapped = np.flatnonzero(is_target & (rng.random(num_users) < SWAPPED))
        left[swapped] = left[rng.permutation(swapped)]
    return audit_split(test, {"svd": (left * values, right.T)})


@main.command()
@click.option("--seeds", default=100)
@click.option("--users", default=3000)
def causes(seeds: int, users: int) -> None:
    """The cause that the audit names for a gap planted in the data or the model."""
    rates = {}
    for place, half in PLANTS:
        totals = Counter()
        for seed in tqdm(range(seeds), leave=False, disable=None):
            result = planted_audit(place, half, users, seed)
            totals["mean gap"] += result.verdicts["svd"].gap
            totals[result.causes["svd"].origin] += 1
        rates[f"{place}, against {half}"] = pd.Series(totals) / seeds
    print(pd.DataFrame(rates).fillna(0).to_string(float_format="{:.0%}".format))


if __name__ == "__main__":
    main()

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.audit import RANKERS, World, calibrate
from tests.metrics.splits import split_of
from torch_geometric_cagcn.analysis import audit_split
from torch_geometric_cagcn.analysis.auditing.verdict import judge
from torch_geometric_cagcn.metrics.chance import METRICS


def audit_of(skills, world, depth=None, seed=0, **options):
    lists = world.lists(skills, np.random.default_rng(seed))[:, :depth]
    return audit_split(world.split(), {"model": lists}, **options)


def test_equal_skill_has_no_effect_although_every_metric_has_a_gap():
    result = audit_of(RANKERS["equal skill"], World(8000))
    verdict = result.verdicts["model"]
    assert (verdict.outcome, verdict.depth_needed) == ("none", None)
    assert verdict.parts["recall"]["from_metric"] < -0.3
    assert verdict.parts["ndcg"]["from_metric"] > 0.8
    assert "equally well, to within 5%" in str(result)


@pytest.mark.parametrize("worse", ["light", "heavy"])
def test_an_effect_has_the_right_sign_and_size(worse):
    skills, world = RANKERS[f"worse for {worse}"], World(1000)
    result = audit_of(skills, world)
    verdict = result.verdicts["model"]
    assert verdict.outcome == "effect"
    assert verdict.gap == pytest.approx(world.gap(skills), abs=0.08)
    assert f"better than {worse} users" in str(result)


def test_a_metrics_gap_is_the_models_part_plus_its_own():
    result = audit_of(RANKERS["worse for light"], World(200))
    verdict, users = result.verdicts["model"], result.per_user
    is_heavy = users["train_degree"] > users["train_degree"].median()
    assert verdict.gap > 0.1
    for metric in METRICS:
        light, heavy = users[metric].groupby(is_heavy).mean()
        gap, part = (heavy - light) / np.mean([light, heavy]), verdict.parts[metric]
        assert (part["gap"], part["from_model"]) == pytest.approx((gap, verdict.gap))
        assert part["from_metric"] == pytest.approx(gap - verdict.gap)


def test_the_margin_decides_what_counts_as_an_effect():
    skills, world = RANKERS["worse for heavy"], World(1000)
    outcomes = [
        audit_of(skills, world, margin=margin).verdicts["model"].outcome
        for margin in (0.1, -world.gap(skills), 0.6)
    ]
    assert outcomes == ["effect", "cannot_tell", "none"]


def test_fewer_candidates_for_heavy_users_are_not_a_model_effect():
    world = World(3000, 100, test_degrees=(2, 4, 6, 8), train_degrees=(2, 4, 40, 60))
    verdict = audit_of(RANKERS["random"], world).verdicts["model"]
    light, heavy = (half["filtered_recall"] for half in verdict.halves)
    assert heavy > 2 * light
    assert verdict.outcome == "none"


@pytest.mark.parametrize("ranker", ["equal skill", "random"])
def test_intervals_cover_and_false_alarms_are_rare(ranker):
    rates = calibrate(World(200), RANKERS[ranker], seeds=25)
    assert rates["effect"] == 0
    assert rates["gap_covered"] >= 0.8
    assert 0.9 <= rates["groups_covered"] < 1
    assert rates["false_difference"] <= 0.12


@pytest.mark.parametrize(("light", "heavy"), [(0.1, 0.3), (0.3, 0.1)])
def test_the_interval_of_a_large_gap_covers_it(light, heavy):
    rng, trials = np.random.default_rng(0), 600
    degree, rate = np.repeat([1, 20], 300), np.repeat([light, heavy], 300)
    fixed = dict.fromkeys((*METRICS, "chance_filtered_recall"), 0.0)
    gap, covered = 2 * (heavy - light) / (heavy + light), 0
    for recall in rng.binomial(degree, rate, (trials, 600)) / degree:
        columns = dict.fromkeys(("filtered_recall", "filtered_recall_upper"), recall)
        scores = pd.DataFrame({"train_degree": degree, **columns, **fixed})
        low, high = judge(scores, k=20, margin=0.05).interval
        covered += low <= gap <= high
    assert 0.92 < covered / trials < 0.98


def test_shallow_lists_get_the_depth_that_settles_them():
    skills, world = RANKERS["worse for light"], World(1000)
    result = audit_of(skills, world, depth=20)
    shallow = result.verdicts["model"]
    assert (shallow.outcome, shallow.reason) == ("cannot_tell", "shallow_lists")
    assert shallow.gap is None and shallow.parts["recall"]["from_model"] is None
    assert "Lists of 119 unseen items" in str(result)

    deep = audit_of(skills, world, depth=shallow.depth_needed).verdicts["model"]
    assert (deep.outcome, deep.depth_needed) == ("effect", None)
    assert (
        shallow.interval[0] < deep.interval[0] < deep.interval[1] < shallow.interval[1]
    )


def test_equal_training_degrees_leave_the_test_degree_to_divide_users():
    world = World(500, train_degrees=(3, 3, 3, 3))
    verdict = audit_of(RANKERS["worse for heavy"], world).verdicts["model"]
    assert (verdict.by, verdict.outcome) == ("test_degree", "effect")


def test_a_few_users_prove_nothing():
    data = split_of([[0]] * 6, 50, seen=[[9]] * 3 + [[8, 9]] * 3)
    lists = torch.tensor([[0, 1]] * 3 + [[1, 2]] * 3)
    assert audit_split(data, {"m": lists}, k=1).verdicts["m"].outcome == "cannot_tell"

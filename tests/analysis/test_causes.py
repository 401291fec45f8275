import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.audit import PLANTS, RANKERS, World, planted_audit
from tests.clicks import clicks
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.analysis import audit, audit_split
from torch_geometric_cagcn.analysis.auditing import references
from torch_geometric_cagcn.analysis.auditing.verdict import find_cause, judge
from torch_geometric_cagcn.metrics.truth import GroundTruth


def dense(data, name):
    matrix = np.zeros((data["user"].num_nodes, data["item"].num_nodes), bool)
    matrix[tuple(data["user", "item"][name])] = True
    return matrix


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_the_references_equal_dense_arithmetic(data, exclude_seen):
    seen, targets, k = dense(data, "edge_index"), dense(data, "edge_label_index"), 5
    degrees = np.outer(seen.sum(1), seen.sum(0)).clip(min=1)
    weights = seen / np.sqrt(degrees)
    scores = {
        "popularity": np.tile(seen.sum(0), (len(seen), 1)),
        "neighbourhood": seen @ weights.T @ weights,
    }
    found = references.score_references(GroundTruth(data, None, exclude_seen), k, False)
    is_negative = ~targets & ~(seen & exclude_seen)
    for name, score in scores.items():
        bounds = []
        for tie in 1e-6, -1e-6:  # A tie may go either way.
            above = (score[:, None] + tie > score[:, :, None]) & is_negative[:, None]
            hits = ((above.sum(2) < k) & targets).sum(1)
            bounds.append((hits / targets.sum(1).clip(min=1))[targets.any(1)])
        recall = found[name]["filtered_recall"]
        assert ((bounds[0] <= recall) & (recall <= bounds[1])).all()
        assert bounds[0].mean() > 0.9 * bounds[1].mean()


def test_a_large_graph_gets_a_sample_of_users(data, lists, monkeypatch):
    whole = references.score_references(GroundTruth(data), 5, False)["neighbourhood"]
    monkeypatch.setattr(references, "_MAX_STEPS", 1)
    monkeypatch.setattr(references, "_MIN_USERS", 100)
    part = references.score_references(GroundTruth(data), 5, False)["neighbourhood"]
    assert len(part) == 100 and part.equals(whole.loc[part.index])
    cause = audit_split(data, lists, 5).causes["good"]
    assert cause.references["neighbourhood"].users == 100


@pytest.mark.parametrize(("place", "half"), PLANTS)
def test_a_planted_gap_is_traced_to_its_place(place, half):
    result = planted_audit(place, half, num_users=3000, seed=0)
    assert result.causes["svd"].origin == place
    (finding,) = (each for each in result.findings["svd"] if each.topic == "users")
    assert f"than {half} users" in finding.sentence and place in finding.sentence


@pytest.mark.parametrize(
    ("ranker", "origin"),
    [("equal skill", "metric"), ("worse for light", "cannot_tell")],
)
def test_data_that_teach_the_references_nothing(ranker, origin):
    world = World(500)
    lists = world.lists(RANKERS[ranker], np.random.default_rng(0))
    assert audit_split(world.split(), {"m": lists}).causes["m"].origin == origin


def test_the_interval_of_the_difference_covers_it(result):
    """The model and the reference share most hits, which pairing must make use of."""
    rng, trials, covered, widths = np.random.default_rng(0), 200, 0, []
    is_heavy = np.arange(1000) >= 500
    table = result.per_user.iloc[[0] * 1000].reset_index(drop=True)
    table = table.assign(train_degree=is_heavy + 1, chance_filtered_recall=0.0)
    rates = np.where(is_heavy, 0.4, 0.2), np.where(is_heavy, 0.3, 0.2)
    for luck in rng.random((trials, 3, 1000)):
        recalls = [(luck < rate).mean(0) for rate in rates]
        model, other = (
            table.assign(filtered_recall=r, filtered_recall_upper=r) for r in recalls
        )
        found = find_cause(judge(model, 5, 0.05), model, {"r": other}).references["r"]
        covered += found.difference.low <= 2 / 3 - 0.4 <= found.difference.high
        widths.append(found.difference.high - found.difference.low)
    assert 0.91 < covered / trials < 0.99
    assert np.mean(widths) < (found.gap.high - found.gap.low) / 2


class Neighbours:
    """Scores the items that occur together with those of a history."""

    def __init__(self, data):
        self.seen = dense(data, "edge_index").astype(float)
        self.user_ids, self.histories = range(len(self.seen)), []

    def recommend(self, k, history=None):
        history = history or dict(enumerate(map(np.flatnonzero, self.seen)))
        self.histories.append(history)
        together = self.seen.T @ self.seen + np.linspace(0, 1e-3, self.seen.shape[1])
        ranked = {u: np.argsort(-together[own].sum(0)) for u, own in history.items()}
        return {u: r[~np.isin(r, history[u])][:k] for u, r in ranked.items()}


def test_cutting_histories_splits_the_gap_in_two(data, tmp_path):
    model = Neighbours(data)
    result = audit_split(data, {"m": model}, 5)
    experiment, (light, heavy) = result.experiments["m"], result.verdicts["m"].halves
    curve = experiment.curve.set_index(["users", "history"])
    for users, half in {"light": light, "heavy": heavy}.items():
        found = curve.loc[(users, "whole"), "filtered_recall"]
        assert found == pytest.approx(half["filtered_recall"])
    lengths = curve["length"]["heavy"]
    assert lengths.iloc[0] == pytest.approx(curve["length"]["light", "whole"], rel=0.1)
    assert lengths.iloc[1:].is_monotonic_increasing
    means = light["filtered_recall"], heavy["filtered_recall"]
    gap = experiment.from_history.value + experiment.from_taste.value
    assert gap == pytest.approx(np.diff(means)[0] / np.mean(means))
    assert experiment.from_history.low > 0
    result.save(tmp_path)
    assert "An experiment" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_history_adds_nothing_for_a_model_that_ignores_it(data):
    class Constant(Neighbours):
        def recommend(self, k, history=None):
            if history is None:
                return dict.fromkeys(self.user_ids, range(120))
            return {
                u: [i for i in range(120) if i not in h][:k] for u, h in history.items()
            }

    with pytest.warns(UserWarning, match="seen in training"):
        experiment = audit_split(data, {"m": Constant(data)}, 5).experiments["m"]
    assert experiment.from_history.value == 0


def test_a_model_that_takes_one_history_only_is_still_audited(data):
    class Single(Neighbours):
        def recommend(self, k, history=None):
            return super().recommend(k, history and {0: torch.tensor(history)})

    with pytest.warns(UserWarning, match="could not serve histories"):
        assert audit_split(data, {"m": Single(data)}, 5).experiments == {}


def test_a_fit_runs_the_same_experiment_as_an_audit_of_its_model():
    log = clicks()
    train, test = log.drop(log.index[::4]), log[::4]
    options = {"search_seconds": 0, "rerank": False}
    model = Recommender("paths", **options).fit(train, test=test, split="random")
    own = model.audit().experiments["model"]
    outside = audit(train, test, {"m": model}).experiments["m"]
    pd.testing.assert_frame_equal(own.curve, outside.curve)
    assert own.curve["filtered_recall"].nunique() > 3


def test_the_experiment_precedes_the_refit_on_the_test_slice():
    model = Recommender("paths", search_seconds=0, rerank=False)
    result = model.fit(clicks(), test_size=0.3, split="random").audit()
    whole = result.experiments["model"].curve["filtered_recall"].iloc[-1]
    assert whole == pytest.approx(result.verdicts["model"].halves[1]["filtered_recall"])

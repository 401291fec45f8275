"""A kill at any step leaves a whole model, and the same command finishes the job."""

import json
import os

import pytest

from tests.apps.cli.test_faults import PATHS, contents
from tests.clicks import clicks
from tests.kills import states_during
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.analysis import Audit
from torch_geometric_cagcn.storage.file_names import METRICS_FILE, MODEL, RESULTS


def results(folder):
    return {name: text for name, text in contents(folder).items() if name in RESULTS}


def distinct(states):
    """One of each run of states that differ only in scratch files."""
    kinds = {(*results(s).items(), *sorted(os.listdir(s))): s for s in states}
    return list(kinds.values())


def assert_one_set(state, old, new):
    found = results(state)
    assert MODEL in found or MODEL not in old
    assert found.items() <= old.items() or found.items() <= new.items()
    assert METRICS_FILE not in found or found in (old, new)


@pytest.mark.parametrize("is_used", [False, True], ids=["fresh", "overwrite"])
def test_train(cagcn, log, tmp_path, monkeypatch, is_used):
    def save_quickly(audit, folder, **_):
        (folder / "per_user.csv").write_text(audit.per_user.to_csv())

    monkeypatch.setattr(Audit, "save", save_quickly)
    out, old, train = tmp_path / "out", {}, ["train", log, *PATHS]
    if is_used:
        assert cagcn(*train, "--seed", 1, "--out", out)[0] == 0
        old, train = results(out), [*train, "--overwrite"]
    states = distinct(states_during(lambda: cagcn(*train, "--out", out), out))
    new = results(out)
    assert len(new) == 3 and {1, 2, 3} <= {len(results(state)) for state in states}
    for state in states:
        assert_one_set(state, old, new)
        assert cagcn(*train, "--out", state, "--resume")[0] == 0
        assert results(state) == new and set(os.listdir(state)) == set(new)


def test_an_update_in_place(cagcn, log, tmp_path):
    out, day = tmp_path / "out", tmp_path / "day.csv"
    clicks(seed=1)[:200].to_csv(day, index=False)
    assert cagcn("train", log, *PATHS, "--test-size", 0, "--out", out)[0] == 0
    old = results(out)
    states = states_during(lambda: cagcn("update", out, day, "--out", out), out)
    new, expected = results(out), Recommender.load(out)
    assert {results(state)[MODEL] for state in states} == {old[MODEL], new[MODEL]}
    for state in distinct(states):
        assert_one_set(state, old, new)
        assert cagcn("update", state, day, "--out", state)[0] == 0
        assert Recommender.load(state).recommend().equals(expected.recommend())
        facts = json.loads((state / METRICS_FILE).read_text())
        assert facts["rows_since_fit"] == expected.metrics["rows_since_fit"] > 0
        assert set(os.listdir(state)) == set(new)


def test_a_private_model_stays_private(cagcn, log, tmp_path):
    out, model = tmp_path / "out", tmp_path / "out" / MODEL
    train = "train", log, *PATHS, "--test-size", 0, "--out", out, "--overwrite"
    assert cagcn(*train)[0] == 0
    model.chmod(0o600)
    for command in train, ("update", out, log, "--out", out):
        assert cagcn(*command)[0] == 0
        assert model.stat().st_mode & 0o777 == 0o600
    Recommender.load(out).save(out)
    assert model.stat().st_mode & 0o777 == 0o600

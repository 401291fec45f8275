import shutil

import pytest
import torch

from tests.release import format_2
from torch_geometric_cagcn import InputError
from torch_geometric_cagcn.data import read_interactions
from torch_geometric_cagcn.data.job_splits import make_splits
from torch_geometric_cagcn.training.state import TrainState
from torch_geometric_cagcn.training.store import RunStore, key_of

DATA, SETTINGS = [torch.arange(6)], {"lr": 0.1, "tune": ("gamma",), "k": 5}
RUN, SCORES, LISTS = (key_of({"name": name, "gamma": None}) for name in "abc")


@pytest.fixture
def path(tmp_path):
    store = RunStore(tmp_path / "new" / "file")
    store.begin(DATA, SETTINGS)
    history = [{"epoch": 1, "seconds": 0.5}]
    store.states[RUN] = TrainState({"table": torch.eye(2)}, steps=3, history=history)
    store.results |= {SCORES: {"recall": 0.25}, LISTS: torch.tensor([[4, 2]])}
    store.save_if_due()
    return store.path


def test_states_and_results_come_back_only_on_resuming(path):
    store = RunStore(path, resume=True)
    store.begin(DATA, SETTINGS | {"added_since": 1})
    state = store.states[RUN]
    assert (state.epoch, state.steps) == (1, 3)
    assert state.weights["table"].equal(torch.eye(2))
    assert store.results[SCORES] == {"recall": 0.25}
    assert store.results[LISTS].tolist() == [[4, 2]]
    assert not store.is_migrated and not RunStore(path).states


def test_another_job_is_refused_with_what_differs(path):
    with pytest.raises(InputError, match="another lr and k;"):
        RunStore(path, resume=True).begin(DATA, SETTINGS | {"lr": 0.2, "k": 6})
    with pytest.raises(InputError, match="another data or split;"):
        RunStore(path, resume=True).begin([torch.arange(7)], SETTINGS)
    with pytest.raises(InputError, match="not a cagcn comparison"):
        RunStore(path, resume=True, kind="comparison")


def test_a_new_file_is_as_private_as_its_model(path, tmp_path):
    path.chmod(0o600)
    RunStore(tmp_path / "other", like=path).save()
    assert (tmp_path / "other").stat().st_mode & 0o777 == 0o600


def test_an_old_checkpoint_keeps_its_weights_under_other_settings(tmp_path):
    path = shutil.copy(format_2.FIXTURES / "untimed-checkpoint.safetensors", tmp_path)
    rows = read_interactions(format_2.log(is_timed=False))
    same, other = (make_splits(rows, test_size=0.1, seed=s)[0] for s in (0, 1))
    with pytest.raises(InputError, match="another data or split"):
        RunStore(path, resume=True).begin([other.val, other.test], SETTINGS)

    for _ in range(2):  # The second time, the file has today's format.
        store = RunStore(path, resume=True)
        store.begin([same.val, same.test], SETTINGS)
        assert store.is_migrated and store.migrated_settings["embedding_dim"] == 4
        varied = {"gamma": 0.0, "fusion": "sum", "temperature": 0.1}
        key = key_of({"stage": "search", "scorer": "embeddings", **varied})
        assert store.states[key].epoch == 3 and not store.results
        store.save()
    with pytest.raises(InputError, match="another lr"):
        RunStore(path, True).begin([same.val, same.test], SETTINGS | {"lr": 1})

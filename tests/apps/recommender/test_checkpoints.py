import itertools
import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

from tests.clicks import FIXED, QUICK, clicks
from torch_geometric_cagcn import InputError, Recommender
from torch_geometric_cagcn.apps.recommender.fit.stage import Stage
from torch_geometric_cagcn.gate import paths
from torch_geometric_cagcn.storage import container
from torch_geometric_cagcn.training import Trainer
from torch_geometric_cagcn.training.store import RunStore

pytestmark = [
    pytest.mark.usefixtures("kept_second_stage"),
    pytest.mark.filterwarnings("ignore:Release 0.1 began this run"),
]
LOG = clicks()
TRAIN = LOG.drop(LOG.index[::5])

# The synthetic job of the fixture, which stopped after two epochs of its search.
VERSION_1 = Path(__file__).with_name("fixtures") / "checkpoint-1.safetensors"
RING = pd.DataFrame(
    [(user, (user + step * step) % 30) for user in range(20) for step in range(12)],
    columns=["user", "item"],
).drop_duplicates()
RING_SETTINGS = QUICK | {
    "embedding_dim": 4,
    "tune": ("path_sharpen", "blend"),
    "rerank": False,
}


def interrupt_step(monkeypatch, number):
    calls, step = itertools.count(1), Trainer.step

    def interrupted(*args):
        loss = step(*args)
        if next(calls) == number:
            raise KeyboardInterrupt
        return loss

    monkeypatch.setattr(Trainer, "step", interrupted)
    return calls


def test_resuming_at_any_stage_ends_as_an_unbroken_run(tmp_path, monkeypatch):
    monkeypatch.setattr(RunStore, "save_if_due", RunStore.save)
    settings = QUICK | {"tune": ("temperature", "fusion", "gamma"), "blend": 0.3}
    options = {"test_size": 0.2, "checkpoint": tmp_path / "checkpoint"}
    with monkeypatch.context() as patch:
        calls = interrupt_step(patch, 0)
        expected = Recommender(**settings).fit(LOG, test_size=0.2)
        total = next(calls) - 1

    for number in range(5, total, 11):
        with monkeypatch.context() as patch:
            calls, broken = interrupt_step(patch, number), Recommender(**settings)
            with pytest.raises(KeyboardInterrupt):
                broken.fit(LOG, **options)
            assert broken.recommend().merge(LOG, on=["user", "item"]).empty
            resumed = Recommender(**settings).fit(LOG, resume=True, **options)
            assert next(calls) - 1 <= total + 3  # One epoch is done again, at most.
        assert resumed.metrics == expected.metrics
        assert resumed.recommend().equals(expected.recommend())


def test_a_checkpoint_of_another_job_or_a_corrupt_one_is_refused(tmp_path):
    path = tmp_path / "checkpoint"
    Recommender(**FIXED).fit(LOG, checkpoint=path)
    with pytest.raises(ValueError, match="another lr"):
        Recommender(**FIXED, lr=0.5).fit(LOG, checkpoint=path, resume=True)
    with pytest.raises(ValueError, match="another data"):
        Recommender(**FIXED).fit(TRAIN, checkpoint=path, resume=True)
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.raises(ValueError, match=r"damaged.*without 'resume'"):
        Recommender(**FIXED).fit(LOG, checkpoint=path, resume=True)


def test_the_weights_in_a_version_1_checkpoint_go_on_training(tmp_path):
    """The fixture must never be written again."""
    path = shutil.copy(VERSION_1, tmp_path)
    (saved,) = RunStore(path, resume=True).states.values()
    resumed = Recommender(**RING_SETTINGS).fit(RING, checkpoint=path, resume=True)
    # Even the seconds are the same, so those epochs were not run again.
    assert resumed.history[:2] == saved.history and len(resumed.history) > 2


def first(group):
    return next(iter(group.values()))


def edit_table(group, edit):
    def apply(header, tensors):
        name = next(name for name in tensors if name.endswith(group))
        tensors[name] = edit(tensors[name])
        if tensors[name] is None:
            del tensors[name]

    return apply


@pytest.mark.parametrize(
    "edit",
    [
        edit_table("/means", lambda table: table[:0]),
        edit_table("/weights", lambda table: table.T),
        edit_table("/squares", lambda table: table.long()),
        edit_table("/squares", lambda table: None),
        lambda header, _: header.pop("runs"),
        lambda header, _: header.update(job=3),
        lambda header, _: first(header["runs"]).update(best_epoch=99),
        lambda header, _: first(header["runs"]).update(steps=None),
    ],
)
def test_inconsistent_contents_never_reach_a_kernel(tmp_path, edit):
    header, tensors = container.read(VERSION_1, "checkpoint", 1, "")
    edit(header, tensors)
    container.write(tmp_path / "file", "checkpoint", 1, header, tensors)
    model = Recommender(**RING_SETTINGS)
    with pytest.raises(InputError, match=r"damaged.*without 'resume'"):
        model.fit(RING, checkpoint=tmp_path / "file", resume=True)


def test_a_run_whose_weights_are_gone_is_trained_again(tmp_path):
    header, _ = container.read(VERSION_1, "checkpoint", 1, "")
    container.write(tmp_path / "file", "checkpoint", 1, header, {})
    options = {"checkpoint": tmp_path / "file", "resume": True}
    resumed = Recommender(**RING_SETTINGS).fit(RING, **options)
    assert resumed.recommend().equals(
        Recommender(**RING_SETTINGS).fit(RING).recommend()
    )


def test_the_best_model_so_far_has_its_gate(monkeypatch):
    settings = QUICK | {"blend": 1.0, "path_gate": True, "tune": ()}
    monkeypatch.setattr(paths, "STEPS", 3)
    expected = Recommender(**settings).fit(LOG).recommend()
    monkeypatch.setattr(Stage, "fit", Mock(side_effect=KeyboardInterrupt))
    stopped = Recommender(**settings)
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(LOG)
    assert stopped.recommend().equals(expected)

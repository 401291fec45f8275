import os
import signal
import socket
import subprocess
import sys
import weakref
from functools import partial

import pytest
import torch

from tests import processes
from tests.clicks import clicks, keep_second_stage
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender
from torch_geometric_cagcn.apps import devices

BPR = {"preset": "cagcn-star", "epochs": 10, "batch_size": 256, "embedding_dim": 7}
SOFTMAX = {"preset": "default", "epochs": 4, "embedding_dim": 7, "search_seconds": 0}
SOFTMAX |= {"gamma": 1, "metric": "sc", "lr": 0.001}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def train_command(folder, settings):
    clicks().to_csv(folder / "clicks.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    return ["train", folder / "clicks.csv", "--out", folder / "out", *flags]


def prepare_rank(is_killed):
    keep_second_stage(setattr)
    if is_killed:
        processes.send_at_step(signal.SIGKILL, 8)


def run_ranks(count, args, killed=None, own_args=None):
    """Starts the ranks as torchrun does, and gives their exit statuses."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    env = LOOPBACK | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    env |= {"TORCHELASTIC_RUN_ID": "test", "WORLD_SIZE": str(count)}
    ranks = [
        processes.start(
            (own_args or {}).get(rank, args),
            env=env | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            prepare=partial(prepare_rank, rank == killed),
        )
        for rank in range(count)
    ]
    return [processes.status_of(rank) for rank in ranks]


def assert_equals_one_process(folder, settings):
    expected = Recommender(**settings).fit(clicks(), test_size=None)
    actual = Recommender.load(folder / "out")
    assert actual.settings == expected.settings
    assert actual.metrics["recall@20"] == pytest.approx(expected.metrics["recall@20"])
    scores = [model.recommend().score.tolist() for model in (actual, expected)]
    assert_close(*scores, rtol=1e-3, atol=1e-4)


def torchrun(*args):
    launch = "-m torch.distributed.run --standalone --local-addr=127.0.0.1"
    command = [sys.executable, *launch.split(), "--nproc-per-node=2", *args]
    subprocess.run(command, env=os.environ | LOOPBACK, check=True, timeout=300)


def test_two_ranks_under_torchrun_equal_one_process(tmp_path):
    torchrun("-m", "torch_geometric_cagcn", *train_command(tmp_path, BPR))
    assert_equals_one_process(tmp_path, BPR)


RELEASES_THE_GROUP = """
import weakref
import torch
from torch_geometric_cagcn.apps.devices import joined

with joined("cpu"):
    group = weakref.ref(torch.distributed.group.WORLD)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
assert group() is None
"""


def test_the_group_and_its_threads_end_before_the_interpreter(tmp_path):
    (tmp_path / "rank.py").write_text(RELEASES_THE_GROUP)
    torchrun(tmp_path / "rank.py")


def test_a_tensor_is_held_for_as_long_as_torch_refers_to_it():
    tensor = torch.zeros(2)
    view, reference = tensor[:1], weakref.ref(tensor)
    for each in tensor, *(torch.zeros(1) for _ in range(10)):
        devices._keep_alive(each)
    assert [id(each) for each in devices._IN_USE.values()] == [id(tensor)]
    del tensor, view
    devices._keep_alive()
    assert reference() is None


def test_a_killed_rank_ends_the_job_and_three_resume_it(tmp_path, kept_second_stage):
    train = train_command(tmp_path, SOFTMAX)
    survivor, killed = run_ranks(2, train, killed=1)
    assert survivor > 0 and killed == -signal.SIGKILL
    assert (tmp_path / "out" / "checkpoint.safetensors").exists()
    assert not (tmp_path / "out" / "model.safetensors").exists()
    assert run_ranks(3, [*train, "--resume"]) == [0, 0, 0]
    assert_equals_one_process(tmp_path, SOFTMAX)


@pytest.mark.parametrize("rows", [slice(-1), slice(1)])
def test_ranks_with_different_data_are_refused_at_the_start(tmp_path, rows):
    train = train_command(tmp_path, BPR)
    clicks()[rows].to_csv(tmp_path / "other.csv", index=False)
    other = ["train", tmp_path / "other.csv", *train[2:]]
    assert run_ranks(2, train, own_args={1: other}) == [2, 2]
    assert not (tmp_path / "out").exists()

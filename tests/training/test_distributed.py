import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.clicks import clicks
from tests.graphs import assert_close
from torch_geometric_cagcn import Recommender

BPR = {"preset": "cagcn-star", "epochs": 60, "batch_size": 256, "embedding_dim": 7}
SOFTMAX = {"preset": "default", "epochs": 4, "embedding_dim": 7, "search_seconds": 0}
SOFTMAX |= {"gamma": 1, "metric": "sc", "lr": 0.001}


def torchrun(ranks, folder, settings, *more):
    clicks().to_csv(folder / "clicks.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    launcher = [
        "-m",
        "torch.distributed.run",
        "--standalone",
        f"--nproc-per-node={ranks}",
    ]
    command = ["-m", "torch_geometric_cagcn", "train", "clicks.csv", "--out", "out"]
    return subprocess.Popen(
        [sys.executable, *launcher, "--local-addr=127.0.0.1", *command, *flags, *more],
        cwd=folder,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
    )


def assert_equals_one_process(folder, settings):
    expected = Recommender(**settings).fit(clicks(), test_size=None)
    actual = Recommender.load(folder / "out")
    assert actual.settings == expected.settings
    assert actual.metrics["recall@20"] == pytest.approx(expected.metrics["recall@20"])
    scores = [model.recommend().score.tolist() for model in (actual, expected)]
    assert_close(*scores, rtol=1e-3, atol=1e-4)


def test_three_ranks_equal_one_process(tmp_path):
    assert torchrun(3, tmp_path, SOFTMAX).wait(300) == 0
    assert_equals_one_process(tmp_path, SOFTMAX)


def test_a_killed_rank_ends_the_job_and_it_resumes(tmp_path):
    with torchrun(2, tmp_path, BPR) as job:
        while not (tmp_path / "out" / "checkpoint.safetensors").exists():
            assert job.poll() is None
            time.sleep(0.01)
        psutil.Process(job.pid).children()[-1].kill()
        assert job.wait(120) != 0
    assert not (tmp_path / "out" / "model.safetensors").exists()
    assert torchrun(2, tmp_path, BPR, "--resume").wait(300) == 0
    assert_equals_one_process(tmp_path, BPR)

"""Ranks that were given different input all stop, here as threads of one process."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from torch_geometric_cagcn import CAGCN, AddCIRWeights, InputError
from torch_geometric_cagcn.cluster import ONE_PROCESS, Cluster
from torch_geometric_cagcn.data import synthetic_graph
from torch_geometric_cagcn.training import Trainer, TrainSettings


class ThreadRank(Cluster):
    def __init__(self, rank, parts, barrier):
        self.rank, self.size, self.parts, self.barrier = (
            rank,
            len(parts),
            parts,
            barrier,
        )

    def sum(self, tensor):
        self.parts[self.rank] = tensor
        self.barrier.wait()
        assert len({part.shape for part in self.parts}) == 1
        total = sum(self.parts)
        self.barrier.wait()
        return total

    def exchange(self, parts):
        sent = parts.new_zeros(self.size, *parts.shape)
        sent[self.rank] = parts
        return self.sum(sent)[:, self.rank]


def errors_of(job, inputs):
    """What `job(cluster, input)` raises on each rank."""
    parts, barrier = [None] * len(inputs), Barrier(len(inputs), timeout=120)
    ranks = [ThreadRank(rank, parts, barrier) for rank in range(len(inputs))]
    with ThreadPoolExecutor(len(inputs)) as pool:
        jobs = [pool.submit(job, *pair) for pair in zip(ranks, inputs, strict=True)]
    return [each.exception() for each in jobs]


def check(cluster, facts):
    cluster.check_same("data", facts)


def test_equal_facts_pass():
    facts = [{"rows": 3, "file": "é"}, {"file": "é", "rows": np.int64(3)}]
    assert errors_of(check, facts) == [None, None]
    assert ONE_PROCESS.check_same("data", facts) is None


def test_every_rank_learns_which_facts_differ():
    facts = [{"rows": 3, "k": 1}, {"rows": 3, "k": 1}, {"rows": 12345, "k": 1}]
    for error in errors_of(check, facts):
        assert isinstance(error, InputError)
        assert "0 and 2 were given different data (rows: 3 against 12345)" in str(error)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"num_users": 31}, "users: 30 against 31"),
        ({"graph_seed": 1}, "checksum"),
        ({"lr": 0.5}, "lr: 0.1 against 0.5"),
        ({"gamma": 2.0}, "gamma: 1.0 against 2.0"),
    ],
)
def test_the_trainer_refuses_ranks_that_differ(change, cause):
    def train(cluster, change):
        given = {"num_users": 30, "graph_seed": 0, "lr": 0.1, "gamma": 1.0} | change
        data = synthetic_graph(given["num_users"], 40, 200, seed=given["graph_seed"])
        model = CAGCN(given["num_users"], 40, embedding_dim=2, gamma=given["gamma"])
        settings = TrainSettings(lr=given["lr"], epochs=1)
        trainer = Trainer(model, settings, cluster=cluster)
        trainer.run(AddCIRWeights()(data), state=trainer.start(width=4))

    for error in errors_of(train, [{}, change]):
        assert isinstance(error, InputError) and cause in str(error)

"""The bytes that each rank hands to `all_reduce` in one training step, on Gowalla.

torchrun --standalone --nproc-per-node 2 -m benchmarks.traffic [--root DIR]
"""

import argparse
from unittest.mock import patch

import torch
import torch.distributed as dist

from benchmarks.harness import header, row
from torch_geometric_cagcn.apps.recommender.fit.learners import EmbeddingLearner
from torch_geometric_cagcn.apps.recommender.fit.options import JobOptions
from torch_geometric_cagcn.cluster import ProcessGroup, joined
from torch_geometric_cagcn.data import load_benchmark
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.training import PRESETS

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--root", help="the folder of the benchmark data sets")
log = Log.from_rows(
    load_benchmark("gowalla", parser.parse_args().root)[0], None, False, False
)

with joined("cpu") as (_, rank):
    if rank == 0:
        header("Preset", "Calls a step", "Bytes a step", "Table on each rank")
    for preset in ("lightgcn", "default"):
        options = JobOptions(cluster=ProcessGroup(torch.device("cpu")))
        settings = PRESETS[preset]
        learner = EmbeddingLearner(options.graph(log), settings, options)
        trainer, state = learner.begin()
        objective = trainer.objective(learner.training_data(trainer))
        batch = objective.batches(torch.manual_seed(0))[0]
        with patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
            trainer.step(objective, batch, state, settings.lr)
        sent = sum(call.args[0].nbytes for call in spy.call_args_list)
        if rank == 0:
            row(
                preset,
                spy.call_count,
                f"{sent:,}",
                f"{state.weights['embedding.weight'].nbytes:,} bytes",
            )

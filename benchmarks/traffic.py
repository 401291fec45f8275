"""The bytes that each rank hands to `all_reduce` in one training step, on Gowalla.

torchrun --standalone --nproc-per-node 2 -m benchmarks.traffic [--root DIR]
"""

import argparse
from unittest.mock import patch

import torch
import torch.distributed as dist

from benchmarks.harness import header, row
from torch_geometric_cagcn.cluster import ProcessGroup, joined
from torch_geometric_cagcn.data import load_benchmark
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.recommender import PRESETS
from torch_geometric_cagcn.recommender.scorers.embeddings import EmbeddingScorer
from torch_geometric_cagcn.recommender.tuning.workspace import JobOptions, Workspace

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--root", help="the folder of the benchmark data sets")
log = Log.read(load_benchmark("gowalla", parser.parse_args().root)[0], False, False)

with joined("cpu") as (_, rank):
    if rank == 0:
        header("Preset", "Calls a step", "Bytes a step", "Table on each rank")
    for preset in ("lightgcn", "default"):
        work = Workspace(log, JobOptions(cluster=ProcessGroup(torch.device("cpu"))))
        settings = PRESETS[preset]
        trainer, state = EmbeddingScorer.trainer(work, settings)
        objective = trainer.objective(
            EmbeddingScorer.training_graph(work, settings, trainer)
        )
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

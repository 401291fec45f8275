"""The bytes that each rank hands to `all_reduce` in one training step, on Gowalla.

torchrun --standalone --nproc-per-node 2 -m benchmarks.traffic [--root DIR]
"""

import argparse
from unittest.mock import patch

import torch
import torch.distributed as dist

from benchmarks.harness import header, row, training_graph
from torch_geometric_cagcn.training import PRESETS
from torch_geometric_cagcn.training.distributed import DistributedFitter, joined
from torch_geometric_cagcn.training.journal import Journal

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--root", help="the folder of the benchmark data sets")
data = training_graph("gowalla", parser.parse_args().root)

with joined("cpu") as (_, rank):
    if rank == 0:
        header("Preset", "Calls a step", "Bytes a step", "Table on each rank")
    for preset in ("lightgcn", "default"):
        fitter, settings = DistributedFitter(data, Journal(), False), PRESETS[preset]
        trainer = fitter.trainer(fitter.model(settings, None), settings)
        state, objective = trainer.start(), trainer.objective(data)
        batch = objective.batches(torch.manual_seed(0))[0]
        with patch.object(dist, "all_reduce", wraps=dist.all_reduce) as spy:
            trainer.step(objective, batch, state, settings.lr)
        sent = sum(call.args[0].nbytes for call in spy.call_args_list)
        if rank == 0:
            row(
                preset,
                spy.call_count,
                f"{sent:,}",
                f"{state.weights[0].nbytes:,} bytes",
            )

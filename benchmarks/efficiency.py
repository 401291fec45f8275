"""How much sooner CAGCN* reaches LightGCN's best score, from two finished runs.

python -m benchmarks.efficiency NAME LIGHTGCN_DIR CAGCN_DIR [--root DIR]

The epoch counts come from the runs. The time of an epoch and of CIR is measured here,
side by side, so that whatever else ran beside those long runs does not count.
"""

import argparse
import json
import statistics
from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.harness import duration, header, measure, row
from torch_geometric_cagcn import AddCIRWeights
from torch_geometric_cagcn.data import align, load_benchmark
from torch_geometric_cagcn.training import Settings
from torch_geometric_cagcn.training.fitter import Fitter
from torch_geometric_cagcn.training.journal import Journal

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("name")
parser.add_argument("runs", type=Path, nargs=2)
parser.add_argument("--root", help="the folder of the benchmark data sets")
args = parser.parse_args()

data = align(*load_benchmark(args.name, args.root))[0].to_data()
curves, epoch_seconds = [], []
for folder in args.runs:
    curves.append(pd.read_csv(folder / "history.csv", index_col="epoch")["recall@20"])
    settings = Settings(**json.loads((folder / "metrics.json").read_text())["settings"])
    state = Fitter(data, Journal(), False).train("", replace(settings, stop_epoch=6))
    epoch_seconds.append(
        statistics.median(pd.DataFrame(state.history).seconds.diff()[1:])
    )

reached = curves[1] >= curves[0].max()
if not reached.any():
    parser.exit(1, "CAGCN* never reached LightGCN's best score\n")
epochs = curves[0].idxmax(), reached.idxmax()
light, star = (count * each for count, each in zip(epochs, epoch_seconds, strict=True))
cir = measure(lambda: AddCIRWeights(settings.L, settings.metric)(data)).median

header("LightGCN to its best", "CIR", "CAGCN* to that score", "Total", "Saved")
row(
    f"{duration(light)} ({epochs[0]} epochs)",
    duration(cir),
    f"{duration(star)} ({epochs[1]} epochs)",
    duration(cir + star),
    f"{1 - (cir + star) / light:.0%}",
)

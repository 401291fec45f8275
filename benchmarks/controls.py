"""Does CIR help? CAGCN* beside the controls, over several seeds, by the clean protocol.

python -m benchmarks.controls --root DIR [NAME...]

A seed decides the split and the training, and all models share it, so that differences
are paired. Intervals are 95% Student intervals over the seeds.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.datasets import FILES, train_and_test
from benchmarks.harness import header, row
from torch_geometric_cagcn import Recommender

# The paper's model and loss, on a shorter schedule.
SCHEDULE = {"batch_size": 16_384, "lr": 0.02, "epochs": 80, "patience": 20}
MODELS = {
    "LightGCN, l2 1e-4": {"gamma": 0, "l2": 1e-4},
    "LightGCN, l2 1e-3": {"gamma": 0},
    "CAGCN* uniform": {"metric": "uniform"},
    **{f"CAGCN* {metric}": {"metric": metric} for metric in ("jc", "sc", "lhn", "cn")},
    "CAGCN* jc, L=2": {"L": 2},
}
CONTROL = "CAGCN* uniform"


def interval(values: np.ndarray, sign: str = "") -> str:
    reach = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{values.mean():{sign}.4f} ± {reach:.4f}"


def recall(name: str, model: str, seed: int, root: Path, log: Path) -> float:
    """From the log, if an earlier run has it."""
    known, key = (
        json.loads(log.read_text()) if log.exists() else {},
        f"{name}/{model}/{seed}",
    )
    if key not in known:
        train, test = train_and_test(name, root, seed)
        fitted = Recommender("cagcn-star", seed=seed, **SCHEDULE, **MODELS[model]).fit(
            train
        )
        known[key] = fitted.evaluate(test)["recall@20"]
        log.write_text(json.dumps(known, indent=1))
    return known[key]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--log", type=Path, default=Path("runs/controls.json"))
    args = parser.parse_args()
    args.log.parent.mkdir(parents=True, exist_ok=True)
    header("Data", "Model", "Recall@20", "Less the uniform control")
    for name in args.names:
        scores = {
            model: np.array(
                [recall(name, model, s, args.root, args.log) for s in range(args.seeds)]
            )
            for model in MODELS
        }
        for model, values in scores.items():
            gap = "" if model == CONTROL else interval(values - scores[CONTROL], "+")
            row(name, model, interval(values), gap)

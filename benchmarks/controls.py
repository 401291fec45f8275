"""Does CIR help? CAGCN* beside the controls, over several seeds, by the clean protocol.

python -m benchmarks.controls --root DIR [NAME...]

A seed decides the split and the training, and all models share it, so that differences
are paired. A stopped run goes on from the files in --out.
"""

import argparse
from pathlib import Path

from benchmarks.datasets import FILES
from torch_geometric_cagcn.analysis import compare
from torch_geometric_cagcn.data import load_benchmark

# The paper's model and loss, on a shorter schedule.
SHARED = {
    "preset": "cagcn-star",
    "batch_size": 16_384,
    "lr": 0.02,
    "epochs": 80,
    "patience": 20,
}
MODELS = {
    "CAGCN* uniform": {"metric": "uniform"},
    "LightGCN, l2 1e-4": {"gamma": 0, "l2": 1e-4},
    "LightGCN, l2 1e-3": {"gamma": 0},
    **{f"CAGCN* {metric}": {"metric": metric} for metric in ("jc", "sc", "lhn", "cn")},
    "CAGCN* jc, L=2": {"L": 2},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(FILES))
    parser.add_argument("--root", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("runs/controls"))
    args = parser.parse_args()
    models = {name: SHARED | settings for name, settings in MODELS.items()}
    for name in args.names:
        if name in FILES:
            train, test = args.root / FILES[name], None
        else:
            train, test = load_benchmark(name, args.root)
        saved = {"checkpoint": args.out / f"{name}.json", "resume": True}
        result = compare(train, models, args.seeds, test=test, num_groups=1, **saved)
        result.save(args.out / name)
        print(f"## {name}\n\n{result}")

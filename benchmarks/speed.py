"""Each kernel beside its peers: same data, same threads, results checked for agreement.

python -m benchmarks.speed [PART...] [--root DIR] [--device cuda]

Linux only. It needs the extra `benchmark`, and uses `sparse` if that is installed.
"""

import argparse
import os
import tempfile
import time
import warnings

PARTS = (
    "cir",
    "formula",
    "portable",
    "features",
    "hard",
    "step",
    "layer",
    "loop",
    "topk",
    "threads",
    "limits",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--root", help="the folder of the benchmark data sets")
    parser.add_argument(
        "--device", default="cpu", help="for portable, step, layer, loop and topk"
    )
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"unknown parts: {sorted(unknown)}")
    warnings.filterwarnings("ignore", "Sparse ")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache  # So that first calls compile.
        run(args.parts or PARTS, args.root, args.device, args.cpu_time)


def run(parts: tuple[str, ...], root: str | None, device: str, cpu_time: bool) -> None:
    import torch

    from benchmarks import harness, speed_cir, speed_topk, speed_training
    from benchmarks.harness import header, measure, report, training_graph

    if cpu_time:
        harness.clock = time.process_time
    data, threads = training_graph("gowalla", root), torch.get_num_threads()
    print(f"Gowalla unless noted; {threads} threads; torch {torch.__version__}")
    header("Work", "By", "Median", "First call", "Peak memory added", "Times ours")
    if "cir" in parts:
        speed_cir.against_peers(data)
    if "formula" in parts:
        speed_cir.formula(data, training_graph("loseit", root))
    if "portable" in parts:
        speed_cir.portable(data, device)
    if "features" in parts:
        speed_cir.features("Gowalla", data)
        speed_cir.features("Loseit", training_graph("loseit", root))
    if "hard" in parts:
        loseit = training_graph("loseit", root)
        speed_cir.alone("synthetic hubs", speed_cir.hubs(), 1)
        speed_cir.alone("Loseit", loseit, 1)
        speed_cir.alone("Loseit", loseit, 2)
        speed_cir.alone("Gowalla", data, 2)
    if "step" in parts:
        speed_training.step(data, device)
    if "layer" in parts:
        speed_training.layer(data, device)
    if "loop" in parts:
        speed_training.loop(data, device)
    if "topk" in parts:
        speed_topk.against_peers(data, device)
    if "limits" in parts:
        speed_cir.limit(data)
        speed_training.limit(data)
    if "threads" in parts:
        for name, work in {
            "CIR jc, L=1": lambda: speed_cir.ours(data, "jc"),
            "CIR sc, L=1": lambda: speed_cir.ours(data, "sc"),
            "Top 20": speed_topk.prepare(data, "cpu")[0],
        }.items():
            parallel = measure(work)
            torch.set_num_threads(1)
            report(name, "ours, 1 thread", measure(work), parallel)
            torch.set_num_threads(threads)


if __name__ == "__main__":
    main()

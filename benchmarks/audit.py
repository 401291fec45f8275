"""Wall time and peak memory of the whole `cagcn audit` command, from files to report.

python benchmarks/audit.py gowalla [--root DIR]    top-200 lists of implicit's ALS
python benchmarks/audit.py synthetic [--users N]   top-20 lists of a million users
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path


def als_lists(name, root):
    from implicit.als import AlternatingLeastSquares
    from numpy import arange, ones
    from scipy.sparse import csr_matrix

    from torch_geometric_cagcn.data import align, load_benchmark

    train, test = align(*load_benchmark(name, root))
    shape = train.num_users, train.num_items
    seen = csr_matrix((ones(train.num_edges, "float32"), train.edge_index), shape)
    model = AlternatingLeastSquares(64, alpha=20, iterations=10, random_state=0)
    model.fit(seen, show_progress=False)
    lists, _ = model.recommend(arange(train.num_users), seen, N=200)
    return train.edge_index, test.edge_index, lists


def synthetic_lists(num_users):
    """Twenty interactions a user, and random lists, a few repeats and seen items in."""
    import numpy as np

    from torch_geometric_cagcn.data import RandomUserSplit, synthetic_graph

    num_items = max(num_users // 10, 100)
    graph = synthetic_graph(num_users, num_items, 20 * num_users)
    edges = RandomUserSplit(0.0, 0.2)(graph)[2]["user", "item"]
    lists = np.random.default_rng(0).integers(num_items, size=(num_users, 20))
    return edges.edge_index.numpy(), edges.edge_label_index.numpy(), lists


def write_files(args, folder):
    import numpy as np
    import pandas as pd

    from torch_geometric_cagcn.data import write_csv

    if args.data == "synthetic":
        train, test, lists = synthetic_lists(args.users)
    else:
        train, test, lists = als_lists(args.data, args.root)
    for name, (users, items) in {"train": train, "test": test}.items():
        write_csv(pd.DataFrame({"user": users, "item": items}), folder / f"{name}.csv")
    users, places = np.indices(lists.shape).reshape(2, -1)
    rows = {"user": users, "item": lists.ravel(), "rank": places + 1}
    write_csv(pd.DataFrame(rows), folder / "lists.csv")
    print(
        f"{len(lists):,} lists of {lists.shape[1]}; {train.shape[1]:,} training pairs"
    )


def time_audit(folder):
    command = [sys.executable, "-m", "torch_geometric_cagcn", "audit", "--overwrite"]
    command += [f"--train={folder}/train.csv", f"--test={folder}/test.csv"]
    command += [f"--recs={folder}/lists.csv", f"--out={folder}/audit"]
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit("The audit failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    busy = usage.ru_utime + usage.ru_stime
    print(f"{seconds:.1f} s ({busy:.1f} s of processor time), peak {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="'synthetic', or a benchmark such as 'gowalla'")
    parser.add_argument("--root", help="the folder of the benchmarks")
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument(
        "--keep", type=Path, help="a folder in which to leave the files"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        # A child inherits its parent's peak memory, so this process has to stay small.
        writer = multiprocessing.Process(target=write_files, args=(args, folder))
        writer.start()
        writer.join()
        if writer.exitcode:
            sys.exit(writer.exitcode)
        time_audit(folder)

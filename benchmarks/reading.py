"""Time and peak memory of `read_interactions`, on synthetic files of growing size.

python benchmarks/reading.py --rows 2500000 5000000 10000000
"""

import argparse
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

from torch_geometric_cagcn.data import read_interactions, write_csv

FORMS = ("csv", "csv-long-ids", "parquet", "jsonl")
BLOCK_ROWS = 1_000_000


def synthetic_blocks(num_rows, long_ids):
    """Rows in random order, with a user for every 10 and an item for every 50."""
    rng = np.random.default_rng(0)
    users, items = np.arange(num_rows // 10 + 1), np.arange(num_rows // 50 + 1)
    if long_ids:
        users, items = (
            pd.array([rng.bytes(16).hex() for _ in ids]) for ids in (users, items)
        )
    for start in range(0, num_rows, BLOCK_ROWS):
        size = min(BLOCK_ROWS, num_rows - start)
        seconds = rng.integers(1_500_000_000, 1_700_000_000, size)
        yield pd.DataFrame(
            {
                "user_id": users[(len(users) * rng.random(size) ** 2).astype(int)],
                "item_id": items[(len(items) * rng.random(size) ** 3).astype(int)],
                "rating": rng.integers(1, 11, size) / 2,
                "timestamp": seconds.astype("datetime64[s]") if long_ids else seconds,
            }
        )


def write(path, form, num_rows):
    blocks = synthetic_blocks(num_rows, long_ids=form == "csv-long-ids")
    if form == "parquet":
        pd.concat(blocks, ignore_index=True).to_parquet(path)
        return
    with path.open("w") as file:
        for index, block in enumerate(blocks):
            if form == "jsonl":
                block.to_json(file, orient="records", lines=True)
            else:
                write_csv(block, file, header=index == 0)


def measure(path):
    start, cpu_start = time.perf_counter(), time.process_time()
    read_interactions(path)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, cpu, peak * (1 if sys.platform == "darwin" else 1024)


def in_fresh_process(function, *args):
    """So that the peak memory of one step does not count towards the next."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sizes = [2_500_000, 5_000_000, 10_000_000]
    parser.add_argument("--rows", type=int, nargs="+", default=sizes)
    parser.add_argument("--forms", choices=FORMS, nargs="+", default=FORMS)
    args = parser.parse_args()

    print("| Form | Rows | File (MB) | Seconds | Of CPU | Peak of the process (MB) |")
    print("|---|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "synthetic"
        for form in args.forms:
            for num_rows in args.rows:
                in_fresh_process(write, path, form, num_rows)
                seconds, cpu, peak = in_fresh_process(measure, path)
                print(
                    f"| {form} | {num_rows:,} | {path.stat().st_size / 1e6:,.0f} "
                    f"| {seconds:.1f} | {cpu:.1f} | {peak / 1e6:,.0f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()

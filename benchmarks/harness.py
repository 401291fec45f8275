"""Timing, memory and Markdown tables. Memory is measured on Linux only.

This module imports no torch, which would count toward the peak memory of reading.
"""

import ctypes
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

Clock = Callable[[], float]
WALL, CPU = time.perf_counter, time.process_time


def timed(work: Callable[[], Any], clock: Clock = WALL) -> tuple[Any, float]:
    """Returns the result of one call, and its seconds."""
    start = clock()
    result = work()
    return result, clock() - start


def median_time(
    work: Callable[[], Any], seconds: float = 5.0, clock: Clock = WALL
) -> float:
    """The median over as many calls as start within ``seconds``. Warm up first."""
    times: list[float] = []
    while sum(times) < seconds:
        times.append(timed(work, clock)[1])
    return statistics.median(times)


def memory(field: str = "VmHWM") -> int:
    """This process's peak memory in bytes or, with ``"VmRSS"``, its current one."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def reset_peak_memory() -> int:
    """Lowers the peak to the current memory, and returns that."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return memory("VmRSS")


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    """Keeps the call out of this process's peak memory, which its children inherit."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak: int  # In bytes, of the largest process.

    HEADER = "Time", "CPU time", "Peak memory"

    def cells(self) -> tuple[str, str, str]:
        return duration(self.seconds), duration(self.cpu_seconds), gigabytes(self.peak)


def run_python(*args: Any, threads: int | None = None) -> Usage:
    """Runs ``python`` with these arguments, and discards its standard output."""
    command = [sys.executable, *map(str, args)]
    env = os.environ | ({"OMP_NUM_THREADS": str(threads)} if threads else {})

    def run() -> tuple:
        with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL) as process:
            return os.wait4(process.pid, 0)

    (_, status, usage), seconds = timed(run)
    if status:
        raise SystemExit(f"This command failed: {' '.join(command)}")
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def cagcn_train(
    *args: Any,
    out: Path,
    ranks: int | None = None,
    module: str = "torch_geometric_cagcn",
) -> tuple[dict[str, Any], Usage]:
    """Runs ``cagcn train``, and returns its metrics. Each rank gets one thread."""
    command = ["-m", module, "train", *args, "--out", out, "--overwrite"]
    if ranks and ranks > 1:
        launcher = "torch.distributed.run", "--standalone", f"--nproc-per-node={ranks}"
        command = ["-m", *launcher, *command]
    usage = run_python(*command, threads=1 if ranks else None)
    return json.loads((out / "metrics.json").read_text()), usage


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def interval(values: pd.Series, digits: int = 4, sign: str = "+") -> str:
    """The mean with its 95% interval: Student's over seeds, the normal over users."""
    from scipy.stats import t

    factor = t.ppf(0.975, len(values) - 1) if len(values) <= 100 else 1.96
    return f"{values.mean():{sign}.{digits}f} ± {factor * values.sem():.{digits}f}"


def recall_by_user(lists: pd.DataFrame, test: pd.DataFrame) -> pd.Series:
    """The recall of each user of ``test``, whose pairs must be distinct."""
    hits = lists.merge(test[["user", "item"]])
    return (hits.user.value_counts() / test.user.value_counts()).fillna(0)

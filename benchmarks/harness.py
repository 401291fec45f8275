"""Timing contenders side by side, and printing Markdown tables."""

import ctypes
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from torch_geometric.data import HeteroData

from torch_geometric_cagcn.data import load_benchmark

clock = time.perf_counter


class Timing(NamedTuple):
    result: Any  # Of the first call.
    first: float
    median: float
    peak: float  # Bytes above what the process held before.


def measure(
    work: Callable[[], Any], seconds: float = 5.0, once: bool = False
) -> Timing:
    """A first call, and then as many more as start within ``seconds``.

    A peer that has nothing to compile, and takes many seconds, is run ``once``.
    """
    reset_peak()
    before = memory("VmRSS")
    first, result = timed(work)
    times = [first] * once
    if not once:
        reset_peak()  # The compiler's memory belongs to the first call.
        before = memory("VmRSS")
    while not once and sum(times) < seconds:
        times.append(timed(work)[0])
    return Timing(result, first, statistics.median(times), memory("VmHWM") - before)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = clock()
    result = work()
    return clock() - start, result


class Run(NamedTuple):
    metrics: dict[str, Any]
    seconds: float
    cpu_seconds: float
    peak: float  # In bytes, of the largest process.

    @property
    def costs(self) -> list[str]:
        return [
            f"{self.seconds:,.0f} s",
            f"{self.cpu_seconds:,.0f} s",
            f"{self.peak / 1e9:.1f} GB",
        ]


def train(
    *arguments: Any,
    out: Path,
    ranks: int | None = None,
    program: tuple[str, str] = ("-m", "torch_geometric_cagcn"),
) -> Run:
    """``cagcn train`` in a new process, or in a number of ranks of one thread each."""
    command = [*program, "train", *arguments, "--out", out]
    if ranks and ranks > 1:
        launcher = ["-m", "torch.distributed.run", "--standalone"]
        command = [*launcher, f"--nproc-per-node={ranks}", *command]
    environment = os.environ | ({"OMP_NUM_THREADS": "1"} if ranks else {})
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *command, "--overwrite"],
        env=environment,
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise SystemExit(f"{command} failed")
    metrics = json.loads((out / "metrics.json").read_text())
    return Run(
        metrics, seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024
    )


def reset_peak() -> None:
    """Needs Linux and glibc."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def memory(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: Any) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def report(work: str, name: str, timing: Timing, ours: Timing | None = None) -> None:
    ratio = "" if ours is None else f"{timing.median / ours.median:.1f}"
    times = map(duration, (timing.median, timing.first))
    row(work, name, *times, f"{timing.peak / 1e6:,.0f} MB", ratio)


def training_graph(name: str, root: str | None) -> HeteroData:
    return load_benchmark(name, root)[0].to_data()

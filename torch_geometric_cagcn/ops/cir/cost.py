"""How long exact CIR takes, to an order of magnitude, on the path that will run it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_geometric_cagcn.arguments import argument_with
from torch_geometric_cagcn.errors import warn
from torch_geometric_cagcn.kernels.cpu.cir_walks import LANES
from torch_geometric_cagcn.ops.cir.graph import DegreeSortedCsr
from torch_geometric_cagcn.ops.dispatch import backend_of
from torch_geometric_cagcn.ops.spmm import bag_sum

WARN_SECONDS = 600

# The unit of work is a step: one scattered read or update in a kernel.
_STEPS_PER_THREAD_SECOND = 4e8
_STEPS_PER_SORTED_PATH = 60  # For torch to expand and sort one path.
_STEPS_PER_DENSE_TERM = 0.6  # For torch to add one number of a dense block.
_THREADS_PER_ACCELERATOR = 100


def dense_is_cheaper(side: DegreeSortedCsr) -> bool:
    """Whether a graph's two-step paths cost more to list than dense blocks do."""
    return _dense_steps(side, 1) < path_steps(side.forward.col, num_paths(side))


def path_steps(like: Tensor, count: float, operation: str = "two_step_sums") -> float:
    """The steps that it takes to count paths, and to read the counts."""
    is_sorted = backend_of(operation, like) == "portable"
    return count * (_STEPS_PER_SORTED_PATH if is_sorted else 2)


def warn_of_slow_cir(sides: Sequence[DegreeSortedCsr], L: int, metric: str) -> None:
    at_most = sum(_dense_steps(side, L) for side in sides)
    if backend_of("walk_sums", sides[0].forward.col) == "compiled" and L > 1:
        at_most /= LANES
    if at_most < WARN_SECONDS * _STEPS_PER_THREAD_SECOND:  # Not worth an estimate.
        return
    work = (
        f"Exact CIR with {argument_with('metric', metric)} and {argument_with('L', L)}"
    )
    cure = f"{argument_with('metric', 'sc')} with {argument_with('L', 1)}"
    steps = sum(_cir_steps(side, L) for side in sides)
    warn_if_slow(work, steps, sides[0].forward.col, cure)


def _cir_steps(side: DegreeSortedCsr, length: int) -> float:
    graph = side.forward
    operation = "walk_sums" if length > 1 else "two_step_sums"
    if backend_of(operation, graph.col) == "portable":
        dense = _dense_steps(side, length)
        if length > 1:
            return dense
        return min(dense, path_steps(graph.col, num_paths(side)))
    if length > 1:
        # The edges within two steps of a source; each further round may reach all.
        around = bag_sum(side.backward, graph.degree.double()[:, None])
        reached = bag_sum(graph, around) * (len(graph.col) / graph.num_rows) ** (
            length - 2
        )
        return float(reached.clamp(max=len(graph.col) / LANES).sum()) * 2 * (length - 1)
    through_hubs = side.backward.degree[graph.col[graph.ptr[:-1]]].sum()  # Not walked.
    return path_steps(graph.col, num_paths(side) - float(through_hubs))


def warn_if_slow(work: str, steps: float, like: Tensor, cure: str) -> None:
    """``like`` is a tensor of the graph, and ``cure`` a cheaper request."""
    threads = torch.get_num_threads() if like.is_cpu else _THREADS_PER_ACCELERATOR
    seconds = steps / _STEPS_PER_THREAD_SECOND / threads
    if seconds <= WARN_SECONDS:
        return
    where = f"{threads} threads" if like.is_cpu else str(like.device)
    if backend_of("walk_sums", like) == "portable":
        where += " by the portable path"
        cure += ", on the CPU's compiled path"
    warn(
        f"{work} takes about {steps:.0e} steps on this graph, roughly "
        f"{seconds / 60:,.0f} minutes on {where}; for far less, use {cure}"
    )


def num_paths(side: DegreeSortedCsr) -> float:
    return float(side.backward.degree.square().sum())


def _dense_steps(side: DegreeSortedCsr, length: int) -> float:
    graph = side.forward
    terms = len(graph.col) * 2 * length + 4 * graph.num_rows + graph.num_cols
    return graph.num_rows * terms * _STEPS_PER_DENSE_TERM

"""The best entries of each row, in a min-heap.

A heap starts out filled with a threshold, such as ``-inf``, and the label ``-1``.
Among equal scores the lower label wins.
"""

from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.jit import inline, kernel


@inline
def is_worse(score: float, label: int, other: float, other_label: int) -> bool:
    return (score < other) | ((score == other) & (label > other_label))


@inline
def replace_top(
    best: ndarray, labels: ndarray, row: int, size: int, score: float, label: int
) -> None:
    slot, child = 0, 1
    while child < size:
        right = min(child + 1, size - 1)
        child += is_worse(
            best[row, right], labels[row, right], best[row, child], labels[row, child]
        )
        if not is_worse(best[row, child], labels[row, child], score, label):
            break
        best[row, slot], labels[row, slot] = best[row, child], labels[row, child]
        slot, child = child, 2 * child + 1
    best[row, slot], labels[row, slot] = score, label


@kernel
def sort_heap(best: ndarray, labels: ndarray, row: int) -> None:
    for end in range(best.shape[1] - 1, 0, -1):
        score, label = best[row, end], labels[row, end]
        best[row, end], labels[row, end] = best[row, 0], labels[row, 0]
        replace_top(best, labels, row, end, score, label)

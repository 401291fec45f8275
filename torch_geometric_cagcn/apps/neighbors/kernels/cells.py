"""The best products within the cells that each row probes."""

import numpy as np
from numpy import ndarray

from torch_geometric_cagcn.kernels.cpu.heap import is_worse, replace_top, sort_heap
from torch_geometric_cagcn.kernels.cpu.jit import kernel
from torch_geometric_cagcn.kernels.cpu.neighbours import holds
from torch_geometric_cagcn.kernels.cpu.products import dot
from torch_geometric_cagcn.kernels.cpu.threads import claim


@kernel
def select_in_cells(
    queue: ndarray,
    x: ndarray,
    y: ndarray,
    order: ndarray,
    cell_ptr: ndarray,
    cells: ndarray,
    hidden_ptr: ndarray,
    hidden: ndarray,
    best: ndarray,
    best_label: ndarray,
) -> None:
    """Each row's best products with the rows of ``y`` in its ``cells`` of ``order``."""
    start, stop = claim(queue)
    while start >= 0:
        for row in range(start, stop):
            low, high = hidden_ptr[row], hidden_ptr[row + 1]
            for cell in cells[row]:
                for column in order[cell_ptr[cell] : cell_ptr[cell + 1]]:
                    score, label = dot(x, row, y, column), np.int64(column)
                    is_better = is_worse(best[row, 0], best_label[row, 0], score, label)
                    if is_better and not holds(hidden, low, high, label):
                        replace_top(best, best_label, row, best.shape[1], score, label)
            sort_heap(best, best_label, row)
        start, stop = claim(queue)

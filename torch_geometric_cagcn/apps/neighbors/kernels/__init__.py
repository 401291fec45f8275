"""The numba loops of nearest-neighbour search."""

"""The numba loops of the link features."""

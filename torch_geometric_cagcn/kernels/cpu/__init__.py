"""Compiled CPU loops over plain arrays. They are run through ``ops.backend``.

A sparse matrix is ``(ptr, col)`` in CSR form, with ``int64`` pointers and ``uint32``
columns; unsigned indices let numba skip its check for negative ones.
"""

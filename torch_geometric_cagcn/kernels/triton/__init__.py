"""Triton kernels. Each output has one writer, and each sum a fixed order."""

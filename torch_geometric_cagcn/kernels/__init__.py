"""The loops behind ``ops``: numba for the CPU, and Triton for CUDA."""

"""Numba kernels: checked arrays in, arrays out, one algorithm a file."""

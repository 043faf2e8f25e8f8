"""A matrix product that gives a row the same bits in any batch, which BLAS does not."""

import numpy as np

from fastoutlier._kernels.auto.small_tiles import BATCH, dot_products, fill_batch
from fastoutlier._kernels.jit import kernel


@kernel
def map_rows(rows: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """`rows @ matrix`, for a square matrix whose transpose is in `blocks`."""
    out, batch = np.empty(rows.shape), np.zeros((BATCH, rows.shape[1]))
    products = np.empty((BATCH, len(blocks) * blocks.shape[2]))
    for first in range(0, len(rows), BATCH):
        count = fill_batch(batch, rows, first)
        dot_products(batch, count, blocks, products)
        for i in range(count):
            for column in range(rows.shape[1]):
                out[first + i, column] = products[i, column]
    return out

"""Symmetric matrices in low-rank form, which stays small however many columns there are."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.small_tiles import BATCH, dot_products, fill_batch, to_blocks
from fastoutlier._kernels.jit import kernel

_MOST_SWEEPS, _SETTLED, _LONGEST_STEP = 30, 1e-3, 1e3


class LowRank(NamedTuple):
    """The matrix `diag(base) + left @ right.T`."""

    base: np.ndarray
    left: np.ndarray  # (columns, rank)
    right: np.ndarray
    diagonal: np.ndarray  # of the whole matrix
    left_blocks: np.ndarray
    right_blocks: np.ndarray

    @classmethod
    def of(cls, base: np.ndarray, axes: np.ndarray, factors: np.ndarray) -> "LowRank":
        """`diag(base) + axes.T @ diag(factors) @ axes`."""
        return cls.of_factors(base, (axes.T * factors).copy(), axes.T.copy())

    @classmethod
    def of_factors(cls, base: np.ndarray, left: np.ndarray, right: np.ndarray) -> "LowRank":
        diagonal = base + (left * right).sum(axis=1)
        return cls(base, left, right, diagonal, to_blocks(left.T), to_blocks(right))


@kernel
def multiply(rows: np.ndarray, matrix: LowRank) -> np.ndarray:
    out, batch = np.empty(rows.shape), np.zeros((BATCH, rows.shape[1]))
    left, right = matrix.left_blocks, matrix.right_blocks
    along = np.zeros((BATCH, len(left) * left.shape[2]))
    changes = np.zeros((BATCH, len(right) * right.shape[2]))
    for first in range(0, len(rows), BATCH):
        count = fill_batch(batch, rows, first)
        dot_products(batch, count, left, along)
        dot_products(along, count, right, changes)
        for i in range(count):
            for c in range(rows.shape[1]):
                out[first + i, c] = matrix.base[c] * batch[i, c] + changes[i, c]
    return out


@kernel
def fill_gaps(rows: np.ndarray, precision: LowRank) -> None:
    """Replace each NaN by its expectation given the rest of its row, by Gauss-Seidel sweeps."""
    left, right = precision.left, precision.right
    gaps, along = np.empty(rows.shape[1], np.int64), np.empty(left.shape[1])
    for i in range(len(rows)):
        count = 0
        for c in range(rows.shape[1]):
            if math.isnan(rows[i, c]):
                rows[i, c], gaps[count] = 0.0, c
                count += 1
        if not count:
            continue
        along[:] = 0.0
        for c in range(rows.shape[1]):
            for axis in range(len(along)):
                along[axis] += rows[i, c] * left[c, axis]
        for _ in range(_MOST_SWEEPS if count > 1 else 1):
            moved = 0.0
            for gap in range(count):
                c = gaps[gap]
                pull = precision.base[c] * rows[i, c]
                for axis in range(len(along)):
                    pull += along[axis] * right[c, axis]
                change = min(max(-pull / precision.diagonal[c], -_LONGEST_STEP), _LONGEST_STEP)
                rows[i, c] += change
                moved = max(moved, abs(change))
                for axis in range(len(along)):
                    along[axis] += change * left[c, axis]
            if moved < _SETTLED:
                break

"""Another library's neighbour lists, as the sparse matrix of a precomputed graph."""

import warnings
from typing import Any

import numpy as np

from fastoutlier._validation import LARGEST_VALUE, check_row_count
from fastoutlier.space.sparse_rows import SparseRows


def matrix_of_lists(distances: Any, indices: Any) -> tuple[SparseRows, int]:
    """The matrix, and how many other rows its shortest list holds."""
    distances, indices = np.asarray(distances), np.asarray(indices)
    if distances.ndim != 2 or distances.shape != indices.shape or len(indices) < 2:
        raise ValueError(
            "distances and indices must share a shape (rows, neighbours), with at least two rows; "
            f"got {distances.shape} and {indices.shape}."
        )
    if indices.dtype.kind not in "iu" or distances.dtype.kind not in "iuf":
        raise ValueError(
            "from_lists takes distances first and then integer indices; got types "
            f"{distances.dtype} and {indices.dtype}."
        )
    check_row_count(n := len(indices))
    # An unsigned type's largest value is its -1.
    is_listed = indices != (-1 if indices.dtype.kind == "i" else np.iinfo(indices.dtype).max)
    for is_faulty, values, problem in (
        ((indices < 0) | (indices >= n), indices, f"an index out of range for {n:,} rows"),
        (
            ~(np.abs(distances, dtype=float) <= LARGEST_VALUE),
            distances,
            "a NaN or infinite distance",
        ),
    ):
        if (is_faulty := is_faulty & is_listed).any():
            row, place = divmod(int(is_faulty.argmax()), indices.shape[1])
            raise ValueError(f"The list of row {row} holds {problem}: {values[row, place]}.")
    is_other = is_listed & (indices != np.arange(n)[:, None])
    others = np.sort(np.where(is_other, indices.astype(np.int64), -1), axis=1)
    counts = (np.diff(others, prepend=-1) != 0).sum(axis=1)
    if not (shortest := int(counts.min())):
        raise ValueError(f"The list of row {counts.argmin()} is too short: it holds no other row.")
    if shortest < indices.shape[1] - 1:
        warnings.warn(
            f"The list of row {counts.argmin()} holds only {shortest} other row(s), so the graph "
            f"serves n_neighbors up to {shortest}.",
            stacklevel=3,
        )
    edges = np.append(0, np.cumsum(is_listed.sum(axis=1)))
    entries = distances[is_listed].astype(float), indices[is_listed].astype(np.int64), edges
    return SparseRows(entries, shape=(n, n)), shortest

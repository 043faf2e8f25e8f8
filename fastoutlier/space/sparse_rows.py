"""Sparse matrices in the one form that the package handles."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastoutlier._validation import LARGEST_VALUE, MAX_ROWS


class SparseRows(csr_array):
    """Has a length, so that it passes wherever dense rows are only counted and picked from."""

    def __len__(self) -> int:
        return int(self.shape[0])


def check_sparse(X: Any, min_rows: int) -> SparseRows:
    """A matrix of any format, with finite float values and sound indices. Stored zeros stay."""
    if X.ndim != 2 or X.shape[0] < min_rows or not 0 < X.shape[1] <= MAX_ROWS:
        raise ValueError(
            f"X has shape {X.shape}, but needs at least {min_rows} sample(s), and from 1 to "
            f"{MAX_ROWS:,} feature(s)."
        )
    if X.dtype.kind not in "biuf":
        raise ValueError(f"X holds values of type {X.dtype}. Complex data not supported.")
    rows = SparseRows(
        X.tocsr(), dtype=np.float32 if X.dtype == np.float32 else float, copy=True
    )  # SciPy tidies rows in place
    rows.check_format()
    if not (are_sound := np.abs(rows.data) <= np.float64(LARGEST_VALUE)).all():
        entry = are_sound.argmin()
        raise ValueError(
            f"X holds {rows.data[entry]} at row {rows.indptr.searchsorted(entry, 'right') - 1}, "
            f"column {rows.indices[entry]}. NaN, infinity and values past {LARGEST_VALUE:g} "
            "can't be scored."
        )
    return rows

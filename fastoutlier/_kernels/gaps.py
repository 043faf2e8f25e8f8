"""Fills the gaps in rows from the rows that are most like them."""

import numpy as np

from fastoutlier._kernels.jit import kernel

# No column counts for more, so that one wild cell doesn't choose the donor.
_WIDEST = 3.0


@kernel
def fill_from_donors(rows: np.ndarray, donors: np.ndarray, spreads: np.ndarray) -> None:
    """Replace each NaN in `rows` (n, c) from the nearest of `donors` (m, c) that has a value there.

    A column's difference counts in its spread. A spread of 0 marks a category, which differs by 1
    or not at all, as does a donor's own gap.
    """
    distances = np.empty(len(donors))
    for p in range(len(rows)):
        for o in range(len(donors)):
            total = 0.0
            for c in range(len(spreads)):
                own, other = rows[p, c], donors[o, c]
                if own == own and own != other:
                    if spreads[c] > 0 and other == other:
                        total += min(abs(own - other) / spreads[c], _WIDEST)
                    else:
                        total += 1.0
            distances[o] = total
        for c in range(len(spreads)):
            if rows[p, c] != rows[p, c]:
                least = np.inf
                for o in range(len(donors)):
                    if distances[o] < least and donors[o, c] == donors[o, c]:
                        least, rows[p, c] = distances[o], donors[o, c]

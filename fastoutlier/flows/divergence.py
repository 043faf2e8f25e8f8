"""Nearest histograms by KL divergence."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from fastoutlier._kernels.flows.divergence import (
    Distributions,
    Nearest,
    offer_rows,
    smooth_rows,
    sort_heaps,
)
from fastoutlier._kernels.flows.divergence_scan import STRIP, Centre, Packed, pack_rows, scan_strip
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import as_kernel_array, check_count

_CELLS_PER_TASK = 1 << 18
_PRODUCTS_WORTH_THREADS = 1 << 24
_QUERIES_WORTH_PACKING = 8
# A long list starts from a guess at its end: this neighbour in a sample of the library, which is
# so thin that the guess holds about _SPARE times the list.
_GUIDE_RANK, _SPARE = 16, 1.7


def kl_neighbors(
    queries: ArrayLike,
    library: ArrayLike,
    n_neighbors: int,
    smoothing: float = 1e-6,
    *,
    symmetric: bool = False,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The library rows nearest to each query, as (divergences, indices), nearest first.

    Rows are histograms. Each is normalised to p, then smoothed to
    (p + smoothing) / (1 + smoothing * bins). The divergence is KL(query || library row) in nats,
    or with `symmetric` the mean of both directions. Ties go to the lower index.
    To search one library many times, use `KNNFS().fit(library).kneighbors(queries)`.
    """
    k = check_count("n_neighbors", n_neighbors)
    workers = Workers.from_n_jobs(n_jobs, progress)
    known = read_histograms("library", library, smoothing, workers)
    return Library(known, bool(symmetric)).neighbors(queries, k, smoothing, workers)


def read_histograms(
    name: str, histograms: ArrayLike, smoothing: float, workers: Workers, n_bins: int | None = None
) -> Distributions:
    """Checked, normalised and smoothed histograms, of `n_bins` bins if that is given."""
    if not isinstance(smoothing, Real) or not 1e-300 <= float(smoothing) <= 1e100:
        raise ValueError(f"smoothing must be a positive, finite number, got {smoothing!r}.")
    try:
        if isinstance(histograms, np.ma.MaskedArray):
            histograms = histograms.astype(np.float64).filled(np.nan)
        rows = np.asarray(histograms)
        rows = rows.astype(
            np.float64, "C", "unsafe" if rows.dtype == object else "same_kind", copy=False
        )
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"{name} must be a dense array of real numbers, with equally many bins in each row."
        ) from error
    if rows.ndim != 2 or rows.shape[1] == 0:
        raise ValueError(f"{name} must have shape (histograms, bins), got {rows.shape}.")
    if n_bins not in (None, rows.shape[1]):
        raise ValueError(f"{name} has {rows.shape[1]} bins, but the library has {n_bins}.")
    require_memory(2.5 * rows.nbytes, f"Smoothing {name}", "Use fewer rows or bins.")
    rows = as_kernel_array(rows)
    smoothed = Distributions(np.empty(rows.shape), np.empty(rows.shape))

    def smooth(first: int, last: int) -> None:
        row = smooth_rows(rows, float(smoothing), smoothed, first, last)
        if row < last and not np.isfinite(rows[row]).all():
            raise ValueError(f"Row {row} of {name} holds NaN or infinity; counts must be finite.")
        if row < last:
            fault = "holds a negative count" if rows[row].any() else "is all zero"
            raise ValueError(f"Row {row} of {name} {fault}, so it is no histogram.")

    workers.over_ranges(smooth, len(rows), _rows_per_task(rows.shape[1]))
    return smoothed


def require_rows(library: Distributions, k: int) -> None:
    if len(library.shares) < k:
        raise ValueError(f"n_neighbors is {k}, but the library has {len(library.shares)} rows.")


def empty_heaps(n_queries: int, k: int) -> Nearest:
    require_memory(16 * n_queries * k, "The list of neighbours", "Lower n_neighbors.")
    shape = n_queries, k
    return Nearest(np.full(shape, np.inf), np.zeros(shape, np.int64), np.full(n_queries, k))


class Library:
    """Smoothed histograms, which are packed for the filter once enough queries have come."""

    def __init__(self, rows: Distributions, symmetric: bool) -> None:
        self.rows, self.symmetric = rows, symmetric
        self._n_queries = 0
        self._packed: tuple[Centre, Packed] | None = None

    def neighbors(
        self, queries: ArrayLike, k: int, smoothing: float, workers: Workers
    ) -> tuple[np.ndarray, np.ndarray]:
        require_rows(self.rows, k)
        asked = read_histograms("queries", queries, smoothing, workers, self.rows.shares.shape[1])
        nearest = self.search(asked, k, workers)
        workers.over_ranges(
            lambda first, last: sort_heaps(nearest, first, last),
            len(asked.shares),
            _rows_per_task(k),
        )
        return nearest.divergences, nearest.indices

    def search(self, queries: Distributions, k: int, workers: Workers) -> Nearest:
        """Each query's k nearest rows, as a heap."""
        nearest, n_rows = empty_heaps(len(queries.shares), k), len(self.rows.shares)
        self._n_queries += len(queries.shares)
        if self._n_queries < _QUERIES_WORTH_PACKING:
            for query in range(len(queries.shares)):
                offer_rows(queries, query, nearest, self.rows, (0, n_rows), self.symmetric)
            return nearest
        if len(queries.shares) * self.rows.shares.size < _PRODUCTS_WORTH_THREADS:
            workers = workers._replace(threads=1)
        quiet, step = workers._replace(progress=False), int(_SPARE * k / _GUIDE_RANK)
        if k > 3 * _GUIDE_RANK and n_rows > 2 * k and len(queries.shares) >= _QUERIES_WORTH_PACKING:
            guide = Library(_select(self.rows, np.arange(0, n_rows, step)), self.symmetric)
            nearest.divergences[:, 0] = guide.search(queries, _GUIDE_RANK, quiet).divergences[:, 0]
        self._scan(queries, nearest, workers)
        if len(short := np.flatnonzero(nearest.n_empty)):
            self._scan(_select(queries, short), again := empty_heaps(len(short), k), quiet)
            for whole, part in zip(nearest, again, strict=True):
                whole[short] = part
        return nearest

    def _scan(self, queries: Distributions, nearest: Nearest, workers: Workers) -> None:
        self._packed = self._packed or _pack(self.rows, self.symmetric, workers)
        arguments = queries, self.rows, *self._packed, self.symmetric, nearest
        workers.over_ranges(
            lambda top, end: scan_strip(*arguments, top, end),
            len(queries.shares),
            STRIP,
            "Searching",
        )


def _select(rows: Distributions, which: np.ndarray) -> Distributions:
    return Distributions(rows.shares[which], rows.logs[which])


def _pack(library: Distributions, symmetric: bool, workers: Workers) -> tuple[Centre, Packed]:
    n_rows, n_bins = library.shares.shape
    # Any centre is exact. One near the mean makes the filter sharp.
    shares, logs = (array[:: 1 + n_rows // 2000].mean(axis=0) for array in library)
    centre = Centre(shares, logs, np.sqrt(shares + 1 / n_bins))
    n_blocks, n_pairs = -(-n_rows // LANES), n_bins if symmetric else -(-n_bins // 2)
    packed = Packed(
        aligned_zeros((n_blocks, n_pairs, LANES), np.int32),
        np.zeros(n_blocks * LANES, np.float32),
        np.full(n_blocks * LANES, np.inf, np.float32),
        # In a library that drifts towards the queries, each row in turn would be the nearest yet.
        np.random.default_rng(0).permutation(n_blocks),
    )
    workers.over_ranges(
        lambda first, last: pack_rows(library, centre, symmetric, packed, first, last),
        n_rows,
        _rows_per_task(n_bins),
    )
    return centre, packed


def _rows_per_task(width: int) -> int:
    return 1 + _CELLS_PER_TASK // width

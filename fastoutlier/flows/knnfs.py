"""The kNNFS algorithm on ready histograms."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastoutlier._kernels.flows.divergence import Distributions, score_and_admit
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count
from fastoutlier.flows.divergence import Library, read_histograms, require_rows
from fastoutlier.flows.settings import non_negative

_BATCH = 512


class KNNFS:
    """Scores a sequence of histograms against a library to which the normal ones are added.

    Parameters
    ----------
    n_neighbors : int
        The score is the k-th smallest KL divergence from the library's rows.
    threshold : float
        A row that scores above it is anomalous, and stays out of the library.
    smoothing, symmetric, n_jobs
        As for `kl_neighbors`.

    Attributes
    ----------
    library_ : ndarray of shape (rows, bins)
        The normalised and smoothed histograms of the library; read-only.
    """

    _searched: Library | None = None  # the library as `kneighbors` last saw it

    def __init__(
        self,
        n_neighbors: int = 5,
        threshold: float = 0.1,
        *,
        smoothing: float = 1e-6,
        symmetric: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_neighbors = check_count("n_neighbors", n_neighbors)
        self.threshold = non_negative("threshold", threshold)
        self.smoothing = smoothing
        self.symmetric = symmetric
        self.n_jobs = n_jobs
        self._store: Distributions | None = None  # the library, then room to spare
        self._size = 0

    def __getstate__(self) -> dict[str, Any]:
        """Without the spare room, which a shallow copy would share and joblib make read-only."""
        store = self._store and _part(self._store, 0, self._size)
        return {**vars(self), "_store": store, "_searched": None}

    def fit(self, histograms: ArrayLike) -> "KNNFS":
        """Set the library to these (rows, bins) histograms."""
        workers = Workers.from_n_jobs(self.n_jobs)
        library = read_histograms("histograms", histograms, self.smoothing, workers)
        require_rows(library, self.n_neighbors)
        self._store, self._size, self._searched = library, len(library.shares), None
        return self

    def update(self, histograms: ArrayLike) -> np.ndarray:
        """The rows' scores. Each row at or under the threshold joins before the next is scored."""
        k, threshold = check_count("n_neighbors", self.n_neighbors), float(self.threshold)
        workers, symmetric = Workers.from_n_jobs(self.n_jobs), bool(self.symmetric)
        store, size = self._fitted_store(), self._size
        require_rows(_part(store, 0, size), k)
        n_bins = store.shares.shape[1]
        rows = read_histograms("histograms", histograms, self.smoothing, workers, n_bins)
        scores = np.empty(len(rows.shares))
        for first in range(0, len(scores), _BATCH):
            batch = _part(rows, first, first + _BATCH)
            n_rows = len(batch.shares)
            store = _with_room(store, size, size + n_rows)
            nearest = Library(_part(store, 0, size), symmetric).search(batch, k, workers)
            size = score_and_admit(batch, nearest, store, size, threshold, symmetric)
            scores[first : first + n_rows] = nearest.divergences[:, 0]
        if size > self._size or store is not self._store:
            self._searched = None
        self._store, self._size = store, size
        return scores

    def kneighbors(
        self, histograms: ArrayLike, n_neighbors: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """`kl_neighbors` in `library_`, which is prepared only once and takes in no row."""
        k = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        library, symmetric = self._searched, bool(self.symmetric)
        if library is None or library.symmetric != symmetric:
            rows = _part(self._fitted_store(), 0, self._size)
            library = self._searched = Library(rows, symmetric)
        return library.neighbors(histograms, k, self.smoothing, Workers.from_n_jobs(self.n_jobs))

    @property
    def library_(self) -> np.ndarray:
        shares = self._fitted_store().shares[: self._size]
        shares.flags.writeable = False
        return shares

    def _fitted_store(self) -> Distributions:
        if self._store is None:
            from sklearn.exceptions import NotFittedError  # slow to import

            raise NotFittedError("This KNNFS has no library yet. Call fit first.")
        return self._store


def _part(rows: Distributions, first: int, last: int) -> Distributions:
    return Distributions(rows.shares[first:last], rows.logs[first:last])


def _with_room(store: Distributions, size: int, needed: int) -> Distributions:
    """The store, or a copy of its first `size` rows with half as much room again as is needed."""
    if needed <= len(store.shares):
        return store
    shape = (needed * 3 // 2, store.shares.shape[1])
    require_memory(16 * shape[0] * shape[1], "The library", "Lower the threshold, or fit afresh.")
    larger = Distributions(np.zeros(shape), np.zeros(shape))
    larger.shares[:size], larger.logs[:size] = _part(store, 0, size)
    return larger

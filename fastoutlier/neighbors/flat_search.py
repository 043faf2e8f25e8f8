"""Searches by flat scan, for data where boxes prune little."""

import threading
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.blocks import Precision
from fastoutlier._kernels.distance import CHEBYSHEV, MANHATTAN, is_squared
from fastoutlier._kernels.grid import UNBOUNDED, Grid, fill_grid, grid_radius
from fastoutlier._kernels.scan import Tally, scan, settle_scan
from fastoutlier._kernels.settle import Job
from fastoutlier._kernels.shortlist import WIDTH
from fastoutlier._kernels.tile import LANES, aligned_zeros
from fastoutlier._parallel import Workers
from fastoutlier.neighbors.build import spaced
from fastoutlier.neighbors.tree_search import sampled_centre

# Multiplications per task: enough to hide Python's share, few enough to answer Ctrl-C.
_LEAST_WORK, _MOST_WORK = 3 * 10**7, 4 * 10**9


class Frame(NamedTuple):
    """Where the integer grid lies over the data."""

    metric: int
    centre: np.ndarray
    scale: float
    radius: float

    @classmethod
    def around(cls, points: np.ndarray, metric: int) -> "Frame":
        """A grid that spans the bulk of the points, so that a few far ones cost no resolution."""
        centre = sampled_centre(points)
        offsets = np.abs(points[spaced(len(points), 512)] - centre)
        extents = offsets.max(axis=1)
        if is_squared(metric):
            with np.errstate(invalid="ignore"):
                extents *= np.nan_to_num(np.linalg.norm(offsets / extents[:, None], axis=1))
        radius = grid_radius(metric, points.shape[1])
        extent = max(1.25 * float(np.quantile(extents, 0.995)), 1e-300)
        return cls(metric, centre, radius / extent, radius)

    def typical_error(self) -> float:
        """The length, in the data's unit, by which rounding both ends may change a distance."""
        columns = len(self.centre)
        moved = {MANHATTAN: columns / 4, CHEBYSHEV: 0.5}.get(self.metric, (columns / 12) ** 0.5)
        return 2.4 * moved / self.scale

    def grid(self, X: np.ndarray, ids: np.ndarray, workers: Workers) -> Grid:
        n_blocks, pairs = -(-len(ids) // LANES), -(-X.shape[1] // 2)
        grid = Grid(
            np.zeros((n_blocks * LANES, pairs), np.int32),
            aligned_zeros((n_blocks, pairs, LANES), np.int32),
            np.zeros(n_blocks * LANES, np.int32),
            np.empty(len(ids)),
            ids,
        )
        workers.over_ranges(
            lambda a, b: fill_grid(
                grid, X, self.metric, self.centre, self.scale, self.radius, a, b
            ),
            len(ids),
            _whole_blocks(2**17 / pairs),
        )
        return grid


def _whole_blocks(rows: float) -> int:
    return LANES * max(1, int(rows) // LANES)


class FlatSearch:
    """Points on an integer grid. `order` should keep near points together, for early bounds."""

    def __init__(
        self, points: np.ndarray, order: np.ndarray, frame: Frame, workers: Workers
    ) -> None:
        self.frame = frame
        self.grid = frame.grid(points, order, workers)
        # The last term covers the float64 arithmetic that led to the grid.
        error = float(self.grid.moved.max()) + 1e-3
        shrink = 0.5**0.5 if is_squared(frame.metric) else 1.0  # values are half squares
        self.precision = Precision(
            frame.metric, frame.scale * shrink, 1e-12, shrink, error * shrink
        )
        self._no_bounds = np.zeros(len(self.grid.rows), np.int32)

    def nearest(self, job: Job, margin: float, workers: Workers) -> None:
        """Fill in `job.found`, admitting candidates up to `margin` times the k-th filter value."""
        own = job.queries is job.points
        queries = (
            self.grid if own else self.frame.grid(job.queries, np.arange(len(job.queries)), workers)
        )
        tally = Tally(
            aligned_zeros(
                (len(queries.ids), job.found.points.shape[1] // WIDTH, WIDTH), np.float64
            ),
            np.full(len(queries.rows), UNBOUNDED, np.int32),
            job.rank,
            margin,
        )
        tally.lists.fill(np.inf)
        if own:
            self._scan_pairs(tally, workers)
        else:
            self._scan_queries(queries, tally, workers)
        workers.over_ranges(
            lambda a, b: settle_scan(job, queries, tally, self.precision, a, b),
            len(queries.ids),
            256,
        )

    def _scan_queries(self, queries: Grid, tally: Tally, workers: Workers) -> None:
        everything, work = (0, len(self.grid.ids)), 2 * self.grid.rows.size
        balanced = max(len(queries.ids) / (8 * workers.threads), _LEAST_WORK / work)
        workers.over_ranges(
            lambda a, b: scan(
                self.frame.metric, queries, self.grid, tally, self._no_bounds, (a, b), everything
            ),
            len(queries.ids),
            _whole_blocks(min(balanced, _MOST_WORK / work)),
            "Scanning",
        )

    def _scan_pairs(self, tally: Tally, workers: Workers) -> None:
        """Measure each pair of points once. A task owns the shortlists of two bands of rows."""
        grid, n, columns = self.grid, len(self.grid.ids), 2 * self.grid.rows.shape[1]
        balanced = max(n / max(32, 6 * workers.threads), (_LEAST_WORK / columns) ** 0.5)
        size = _whole_blocks(min(balanced, (_MOST_WORK / columns) ** 0.5))
        bands = [(start, min(start + size, n)) for start in range(0, n, size)]
        locks = [threading.RLock() for _ in bands]

        def scan_bands(pair: tuple[int, int]) -> None:
            a, b = sorted(pair)
            bounds = self._no_bounds if a == b else tally.bounds
            with locks[a], locks[b]:
                scan(self.frame.metric, grid, grid, tally, bounds, bands[a], bands[b])

        workers.map(scan_bands, _tournament(len(bands)), "Scanning")


def _tournament(n: int) -> list[tuple[int, int]]:
    """Every pair once: near bands first, and in runs that share no band, so tasks seldom wait."""
    pairs = [(i, i) for i in range(n)]
    for gap in range(1, n // 2 + 1):
        firsts = range(gap if 2 * gap == n else n)
        pairs += [(i, (i + gap) % n) for odd in (0, 1) for i in firsts if i // gap % 2 == odd]
    return pairs

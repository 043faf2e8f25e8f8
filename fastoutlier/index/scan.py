"""Searches by flat scan, for data where boxes prune little."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.search.blocks import Precision
from fastoutlier._kernels.search.code_tile import ROW_PAIRS
from fastoutlier._kernels.search.distance import CHEBYSHEV, MANHATTAN, is_squared
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid, fill_boxes, fill_grid, grid_radius
from fastoutlier._kernels.search.scan import Scan, Tally, scan, settle_scan
from fastoutlier._kernels.search.settle import CROWDED, Job
from fastoutlier._kernels.search.shortlist import WIDTH
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.protocol import (
    ENTRY_BYTES,
    Answer,
    Request,
    Shortlists,
    by_shortlists,
    require_graph,
)
from fastoutlier.space.sampling import sampled_centre, spaced
from fastoutlier.space.training import TrainingSet

# Multiplications per task: enough to hide Python's share, few enough to answer Ctrl-C.
_LEAST_WORK, _MOST_WORK = 3 * 10**7, 4 * 10**9

Scanner = Callable[[tuple[int, int], tuple[int, int]], None]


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

    def grid(
        self,
        X: np.ndarray,
        order: np.ndarray,
        sizes: np.ndarray,
        workers: Workers,
        tiled: bool = True,
    ) -> Grid:
        """`X[order]`, in blocks of these sizes. Unless `tiled`, it has rows alone."""
        n_blocks, pairs = len(sizes), -(-X.shape[1] // 2)
        pairs += 0 if tiled else -pairs % ROW_PAIRS
        ids = np.full(n_blocks * LANES, -1)
        ids[(np.arange(LANES) < sizes[:, None]).ravel()] = order
        grid = Grid(
            aligned_zeros((len(ids), pairs), np.int32),
            aligned_zeros((n_blocks * tiled, pairs, LANES), np.int32),
            sizes,
            np.empty((n_blocks * tiled, 2, pairs), np.int32),
            np.zeros(len(ids), np.int32),
            np.zeros(len(ids)),
            ids,
        )

        def fill(a: int, b: int) -> None:
            fill_grid(grid, X, self.metric, self.centre, self.scale, self.radius, a, b)
            if tiled:
                fill_boxes(
                    grid.blocks[a:b].view(np.int16), sizes[a:b], grid.boxes[a:b].view(np.int16)
                )

        workers.over_ranges(fill, n_blocks, 1 + 2048 // pairs)
        return grid

    def rows(self, X: np.ndarray) -> np.ndarray:
        """A few rows as the grid holds them, as int16."""
        grid = self.grid(X, np.arange(len(X)), full_blocks(len(X)), SERIAL, tiled=False)
        return grid.rows.view(np.int16)[: len(X), : X.shape[1]].copy()


def full_blocks(rows: int) -> np.ndarray:
    return np.minimum(np.arange(rows, 0, -LANES), LANES)


class FlatSearch:
    """Points on an integer grid, in a tree's order. To prune, each leaf keeps a block to itself."""

    def __init__(
        self, points: np.ndarray, tree: Tree, frame: Frame, prunes: bool, workers: Workers
    ) -> None:
        sizes = np.diff(tree.starts) if prunes else full_blocks(len(points))
        self._adopt(frame, frame.grid(points, tree.order, sizes[sizes > 0], workers), prunes)

    def _adopt(self, frame: Frame, grid: Grid, prunes: bool) -> None:
        self.frame, self.grid, self.prunes = frame, grid, prunes
        # The last term covers the float64 arithmetic that led to the grid.
        error = float(grid.moved.max()) + 1e-3
        shrink = 0.5**0.5 if is_squared(frame.metric) else 1.0  # values are half squares
        self.precision = Precision(
            frame.metric, frame.scale * shrink, 1e-12, shrink, error * shrink
        )
        self._no_bounds = np.zeros(len(grid.ids), np.int32)

    def nearest(
        self,
        job: Job,
        margin: float,
        workers: Workers,
        mutual: bool,
        scan: Callable[[Scan, Workers], None] | None = None,
    ) -> None:
        """Fill in `job.found`, admitting candidates up to `margin` times the k-th filter value.

        `mutual` says that the queries are the points themselves. Another `scan` may skip pairs.
        """
        queries = self.grid if mutual else self.grid_of(job.queries, workers)
        lists = aligned_zeros((len(queries.ids), job.capacity // WIDTH, WIDTH), np.float64)
        lists.fill(np.inf)
        tally = Tally(lists, np.int32(UNBOUNDED) * (queries.ids >= 0), job.rank, margin)
        work = Scan(
            self.frame.metric, queries, self.grid, tally, self._no_bounds, mutual, self.prunes
        )
        (scan or self.scan)(work, workers)
        workers.over_ranges(
            lambda a, b: settle_scan(job, queries, tally, self.precision, a, b),
            len(queries.ids),
            256,
        )

    def grid_of(self, queries: np.ndarray, workers: Workers) -> Grid:
        return self.frame.grid(queries, np.arange(len(queries)), full_blocks(len(queries)), workers)

    def scan(self, work: Scan, workers: Workers) -> None:
        run, columns = scan_pairs if work.mutual else scan_queries, 2 * self.grid.rows.shape[1]
        run(count_blocks(work), partial(scan, work), LANES * LANES * columns, workers)


class ScanIndex(NamedTuple):
    training: TrainingSet
    search: FlatSearch
    shortlists: Shortlists
    margin: float

    def takes(self, answer: Answer) -> np.ndarray:
        """Crowded rows are sooner scanned again than a tree is built."""
        return (answer.reasons == CROWDED) & (np.float32 not in self.training.structures)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        require_graph(request, 8 * self.shortlists.capacity + ENTRY_BYTES * request.rank)
        run = partial(self.search.nearest, margin=self.margin, workers=workers, mutual=request.own)
        return by_shortlists(request, self.training.compact, self.shortlists, run)


def count_blocks(job: Any) -> tuple[int, int]:
    return len(job.queries.sizes), len(job.points.sizes)


def scan_queries(blocks: tuple[int, int], run: Scanner, block_work: int, workers: Workers) -> None:
    """`blocks` counts those of the queries, and of the points."""
    n_blocks, work = blocks[0], block_work * blocks[1]
    balanced = max(n_blocks // (8 * workers.threads), _LEAST_WORK // work)
    workers.over_ranges(
        lambda a, b: run((a, b), (0, blocks[1])),
        n_blocks,
        max(1, min(balanced, _MOST_WORK // work)),
        "Scanning",
    )


def scan_pairs(blocks: tuple[int, int], run: Scanner, work: int, workers: Workers) -> None:
    """Measure each pair of points once. A task owns the results of two bands of blocks."""
    n_blocks = blocks[1]
    balanced = max(n_blocks / max(24, 6 * workers.threads), (_LEAST_WORK / work) ** 0.5)
    size = max(1, int(min(balanced, (_MOST_WORK / work) ** 0.5)))
    bands = [(start, min(start + size, n_blocks)) for start in range(0, n_blocks, size)]
    in_pairs(bands, run, workers, "Scanning")


def in_pairs(bands: list[tuple[int, int]], run: Scanner, workers: Workers, label: str) -> None:
    """Run every pair of bands once, but never two at a time that share one."""
    locks = [threading.RLock() for _ in bands]

    def scan_bands(pair: tuple[int, int]) -> None:
        a, b = sorted(pair)
        with locks[a], locks[b]:
            run(bands[a], bands[b])

    workers.map(scan_bands, _tournament(len(bands)), label)


def _tournament(n: int) -> list[tuple[int, int]]:
    """Every pair once: near bands first, and in runs that share no band, so tasks seldom wait."""
    pairs = [(i, i) for i in range(n)]
    for gap in range(1, n // 2 + 1):
        firsts = range(gap if 2 * gap == n else n)
        pairs += [(i, (i + gap) % n) for odd in (0, 1) for i in firsts if i // gap % 2 == odd]
    return pairs

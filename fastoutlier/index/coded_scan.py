"""The scan of wide rows, behind a filter of byte codes."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.special import bdtrc

from fastoutlier._kernels.search.code_cells import (
    CodeCells,
    Visitors,
    cell_radii,
    centre_values,
    scan_reached,
    visit_cells,
)
from fastoutlier._kernels.search.code_scan import NO_LIMIT, CodeScan, scan_codes, set_limits
from fastoutlier._kernels.search.codes import SUM, Codes, fill_codes, new_codes, project
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._kernels.search.scan import Scan
from fastoutlier._kernels.search.shortlist import ID_BITS
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._parallel import Workers
from fastoutlier.index.clustering import centres_of, find_centres, nearest_cells, with_blocks
from fastoutlier.index.coding import Coding
from fastoutlier.index.scan import (
    FlatSearch,
    Frame,
    count_blocks,
    full_blocks,
    in_pairs,
    scan_pairs,
    scan_queries,
)
from fastoutlier.space.sampling import spaced

_RISK = 5e-5  # that a bound is too tight, each time that it is set
# An exact scan first meets each row's nearest cells, up to these many a round, for its bounds.
_BOUNDING_ROUNDS = (1, 4, 8)
# Likely limits allow for this share of the worst rounding, and hold for this share of k-th pairs.
_NOISE, _LIKELY, _CALIBRATING_ROWS = 0.3, 0.96, 1024
# Where the bounds leave more than this share of the pairs, each is best met once for both ends.
_MOST_REACHED = 0.4
_CALM_ROUNDS = 3
_MOST_SURVIVING = 0.4  # of the pairs, past which a matrix product is faster
_MOST_QUERIES, _TASK_WORK = 256, 4 * 10**9


class CodeSearch(FlatSearch):
    """Points lie cell by cell, or in random order where no order would bring near ones together."""

    def __init__(
        self,
        points: np.ndarray,
        frame: Frame,
        coding: Coding,
        workers: Workers,
        n_probes: int = _BOUNDING_ROUNDS[-1],
        cell_of_point: np.ndarray | None = None,
    ) -> None:
        """Unless the cells are given, each point's `n_probes` nearest are found along with them."""
        self.frame, self.coding, workers = frame, coding, workers._replace(progress=False)
        self.cells: CodeCells | None = None
        self._own_probes: np.ndarray | None = None
        codes = self._encode(grid := self.grid_of(points, workers), workers)
        if coding.shuffles:
            order = np.random.default_rng(0).permutation(len(points))
        elif cell_of_point is None:
            probes = nearest_cells(
                codes, centres := find_centres(codes, workers), n_probes, workers
            )
            order, starts = group_by(probes[:, 0].astype(np.int32), centres.size)
            self._own_probes = probes[order]
        else:
            centres = centres_of(codes, cell_of_point)
            order, starts = group_by(cell_of_point, centres.size)
        self._adopt(frame, _in_order(grid, order, workers), prunes=False)
        self.places = np.argsort(order)  # of the points, on the grid
        del grid
        self._codes = with_blocks(codes.take(order), workers)
        if not coding.shuffles:
            self.cells = CodeCells(centres, starts, cell_radii(self._codes, centres, starts))
        self._sample = with_blocks(self._codes.take(spaced(len(points), 2 * LANES)), workers)
        self._moved = float(self._codes.moved.max())
        self._no_limits = np.full(len(self.grid.ids), -NO_LIMIT, SUM)

    def grid_of(self, queries: np.ndarray, workers: Workers) -> Grid:
        n = len(queries)
        return self.frame.grid(queries, np.arange(n), full_blocks(n), workers, tiled=False)

    def _encode(self, grid: Grid, workers: Workers) -> Codes:
        (projection, count, *_), rows = self.coding, grid.rows.view(np.int16)
        codes = new_codes(int(grid.sizes.sum()), count)
        workers.over_ranges(
            lambda a, b: fill_codes(codes, project(rows[a:b], projection, count), a),
            codes.size,
            512,
        )
        return codes

    def start(self, work: Scan, workers: Workers) -> CodeScan:
        codes = self._codes if work.mutual else self._encode(work.queries, workers)
        scale, columns = self.coding.projection.scale, len(self.frame.centre)
        # The last term covers float64's rounding in the projection, where a root magnifies it.
        rounding = 2**18 * scale * (columns * np.finfo(float).eps) ** 0.5
        error = self._moved + float(codes.moved.max()) + float(rounding)
        limits = np.where(work.queries.ids >= 0, NO_LIMIT, -NO_LIMIT).astype(SUM)
        rank, n_blocks = work.tally.rank, len(self.grid.sizes)
        is_hopeful = self.coding.shuffles and work.mutual
        ranks = _hopeful_ranks(rank, n_blocks) if is_hopeful else np.full(n_blocks + 1, rank)
        places = np.column_stack(np.divmod(ranks - 1, work.tally.lists.shape[1])[::-1]).astype(
            np.uint32
        )
        n_met = np.zeros(len(work.queries.sizes), np.int64)
        return CodeScan(
            work, codes, self._codes, scale, error, limits, self._no_limits, n_met, places
        )

    def rounds(self, job: CodeScan, ends: Sequence[int], workers: Workers) -> Iterator[float]:
        """Let each query meet its nearest cells, up to each of these numbers in turn.

        A query stops once its bound has stood for some rounds. Yields the mean of the cells met.
        Among near rows, sure limits rule out too little, so later rounds go by likely ones. Those
        stand for a whole round, so that the order of the tasks changes nothing.
        """
        probes, bounds = (
            self._probes(job, ends[-1], workers),
            job.scan.tally.bounds[: job.queries.size],
        )
        self.visit(job, probes[:, : ends[0]], workers)
        scale, error = self._likely_scale(job), _NOISE * job.error
        likely = job._replace(scale=scale, error=error, follows_bounds=False)
        calm, met = np.zeros(len(bounds), np.int8), float(ends[0])
        for first, last in pairwise(ends):
            set_limits(likely)
            before, rows = bounds.copy(), np.flatnonzero(calm < _CALM_ROUNDS)
            self.visit(likely, probes[rows, first:last], workers, rows)
            calm = (calm + 1) * ((bounds == before) & (bounds < UNBOUNDED))
            yield (met := met + (last - first) * len(rows) / len(bounds))
        set_limits(job)

    def _likely_scale(self, job: CodeScan) -> float:
        """What the codes make of a length on the grid at most, but for a few pairs."""
        rows, (lists, _, rank, _) = spaced(job.queries.size, _CALIBRATING_ROWS), job.scan.tally
        keys = np.sort(lists[rows].reshape(len(rows), -1))[:, rank - 1]
        rows, keys = rows[is_known := (keys < np.inf) & (keys >= 1)], keys[is_known]
        if len(rows) < _CALIBRATING_ROWS / 4:
            return job.scale
        others = self.places[keys.view(np.int64) & ID_BITS]
        gaps = np.linalg.norm(job.queries.decoded(rows) - job.points.decoded(others), axis=1)
        ratios = (gaps - _NOISE * job.error) / np.sqrt(2 * keys)
        return float(np.clip(np.quantile(ratios, _LIKELY), 0, job.scale))

    def _probes(self, job: CodeScan, count: int, workers: Workers) -> np.ndarray:
        """Each query's nearest cells. The points' own are handed out once, and then let go."""
        assert self.cells
        if job.scan.mutual and (own := self._own_probes) is not None:
            self._own_probes = None
            if own.shape[1] >= min(count, self.cells.centres.size):
                return own
        return nearest_cells(job.queries, self.cells.centres, count, workers)

    def visit(
        self, job: CodeScan, probes: np.ndarray, workers: Workers, rows: np.ndarray | None = None
    ) -> None:
        """Let each query, or each of the rising `rows`, meet the cells in its line of `probes`."""
        assert self.cells
        starts, (n, width) = self.cells.starts, probes.shape
        if not probes.size:
            return
        order, edges = group_by(probes.astype(np.int32).ravel(), n_cells := len(starts) - 1)
        order //= width
        run = partial(
            visit_cells, job, starts, Visitors(order if rows is None else rows[order], edges)
        )
        work = n * width * self.coding.coordinates * starts[-1] / n_cells
        n_bands = int(max(4 * workers.threads, (2 * work / _TASK_WORK) ** 0.5))
        if not job.scan.mutual:
            size = max(_MOST_QUERIES, int(n / max(workers.threads, work / _TASK_WORK)))
            workers.over_ranges(lambda a, b: run((a, b), (0, n_cells)), n, size)
            return
        cuts = np.unique(
            np.append(starts.searchsorted(np.arange(n_bands) * starts[-1] // n_bands), n_cells)
        )
        bands = [*pairwise(cuts.tolist())]

        def both_ways(a: tuple[int, int], b: tuple[int, int]) -> None:
            for (first, last), cells in dict.fromkeys([(a, b), (b, a)]):
                run((int(starts[first]), int(starts[last])), cells)

        in_pairs(bands, both_ways, workers, "Meeting cells")

    def scan(self, work: Scan, workers: Workers) -> None:
        job, count = self.start(work, workers), self.coding.coordinates
        if self.cells:
            for _ in self.rounds(job, _BOUNDING_ROUNDS, workers):
                pass
            if not work.mutual:
                self._leave_hopeless(job)
        if self.cells and not (work.mutual and self._share_reached(job) > _MOST_REACHED):
            n, most = job.queries.size, _TASK_WORK // (count * self._codes.size)
            size = min(_MOST_QUERIES, max(LANES, min(most, -(-n // workers.threads))))
            workers.over_ranges(partial(scan_reached, job, self.cells), n, size, "Scanning")
        else:
            run = scan_pairs if work.mutual else scan_queries
            run(count_blocks(work), partial(scan_codes, job), LANES * LANES * count, workers)

    def _leave_hopeless(self, job: CodeScan) -> None:
        """Queries past the grid's edge, or with few pairs ruled out, are left to the next index."""
        n, (lists, bounds, _, _) = job.queries.size, job.scan.tally
        values = centre_values(job.queries, 0, n, self._sample)[:, : self._sample.size]
        are_loose = (values < job.limits[:n, None]).mean(axis=1) > _MOST_SURVIVING
        are_outside = job.scan.queries.offsets[:n] > 0.499 * self.frame.radius**2
        rows = np.flatnonzero(are_loose | are_outside)
        lists[rows], bounds[rows], job.limits[rows] = np.inf, 0, -NO_LIMIT

    def _share_reached(self, job: CodeScan) -> float:
        assert self.cells
        (centres, starts, radii), rows = self.cells, spaced(job.queries.size, 256)
        values = centre_values(job.queries.take(rows), 0, len(rows), centres)[:, : centres.size]
        are_reached = values <= (np.sqrt(job.limits[rows, None]) + radii) ** 2
        return float(are_reached.mean(axis=0) @ np.diff(starts) / starts[-1])


def _in_order(grid: Grid, order: np.ndarray, workers: Workers) -> Grid:
    order, rows = (
        np.append(order, np.arange(len(order), len(grid.ids))),
        aligned_zeros(grid.rows.shape, np.int32),
    )
    workers.over_ranges(
        lambda a, b: grid.rows.take(order[a:b], 0, rows[a:b], "clip"), len(order), 4096
    )
    offsets, moved, ids = (values[order] for values in (grid.offsets, grid.moved, grid.ids))
    return grid._replace(rows=rows, offsets=offsets, moved=moved, ids=ids)


def _hopeful_ranks(rank: int, n_blocks: int) -> np.ndarray:
    """For each number of blocks met, a rank among them that the last neighbour seldom lies past.

    In random order, a tenth of the points hold about a tenth of a row's neighbours. So its bound
    can be tight early. Settling finds the few rows where it was too tight, to be searched again.
    """
    shares = np.arange(n_blocks + 1) / n_blocks
    chances = bdtrc(np.arange(rank - 1)[:, None], rank - 1, shares)  # of more than so many
    ranks = np.minimum((chances > _RISK).sum(axis=0) + 2, rank)  # the row itself comes first
    ranks[: rank // LANES + 3] = rank  # so that every list fills
    return ranks

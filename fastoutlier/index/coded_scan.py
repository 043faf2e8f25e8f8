"""The flat scan of wide rows, behind a filter of byte codes."""

from functools import partial

import numpy as np
from scipy.special import bdtrc

from fastoutlier._kernels.search.code_scan import NO_LIMIT, CodeScan, scan_codes
from fastoutlier._kernels.search.codes import CHUNK, GROUP, SUM, Codes, fill_codes, project
from fastoutlier._kernels.search.grid import Grid
from fastoutlier._kernels.search.scan import Scan
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._kernels.search.tree import Tree
from fastoutlier._parallel import Workers
from fastoutlier.index.coding import Coding
from fastoutlier.index.scan import FlatSearch, Frame, Scanner, full_blocks
from fastoutlier.space.collapse import collapse, leaves_of

_RISK = 5e-5  # that a bound is too tight, each time that it is set


class CodeSearch(FlatSearch):
    """Points lie in the order of a tree over their leading axes, so that near ones meet early."""

    def __init__(
        self, points: np.ndarray, tree: Tree, frame: Frame, coding: Coding, workers: Workers
    ) -> None:
        self._coding, self._tree, order = coding, tree, tree.order
        if coding.leading is not None:
            collapsed = collapse(points @ coding.leading, workers._replace(progress=False))
            assert collapsed.tree
            self._tree, order = collapsed.tree, collapsed.point_of_row.argsort()
        elif coding.shuffles:
            order = np.random.default_rng(0).permutation(len(points))
        grid = frame.grid(points, order, full_blocks(len(points)), workers, tiled=False)
        self._adopt(frame, grid, prunes=False)
        self._codes = self._encode(grid, workers)
        self._moved = float(self._codes.moved.max())
        self._no_limits = np.full(len(grid.ids), -NO_LIMIT, SUM)

    def _places(self, queries: np.ndarray, workers: Workers) -> np.ndarray:
        """About where each query would stand among the points."""
        keys = queries if self._coding.leading is None else queries @ self._coding.leading
        return self._tree.starts[leaves_of(self._tree, keys, workers)]

    def _grid_of(self, queries: np.ndarray, workers: Workers) -> Grid:
        order = self._places(queries, workers).argsort()
        return self.frame.grid(queries, order, full_blocks(len(queries)), workers, tiled=False)

    def _encode(self, grid: Grid, workers: Workers) -> Codes:
        n, projection, count = len(grid.ids), self._coding.projection, self._coding.coordinates
        codes = Codes(
            np.zeros((n, count // GROUP), np.int32),
            aligned_zeros((n // LANES, count // GROUP, LANES), SUM),
            aligned_zeros((n // LANES, count // CHUNK, LANES), SUM),
            np.zeros(n, SUM),
            np.zeros(n),
            (2 * count // CHUNK - 1).bit_length(),
        )
        rows = grid.rows.view(np.int16)
        workers.over_ranges(
            lambda a, b: fill_codes(codes, project(rows[a:b], projection, count), a),
            int(grid.sizes.sum()),
            512,
        )
        return codes

    def _scanner(self, work: Scan, queries: np.ndarray, workers: Workers) -> tuple[Scanner, int]:
        codes, homes = self._codes, np.empty(0, np.int64)
        if not work.mutual:
            middles = np.arange(0, len(queries), LANES) + work.queries.sizes // 2
            homes = self._places(queries[work.queries.ids[middles]], workers) // LANES
            codes = self._encode(work.queries, workers)
        scale = self._coding.projection.scale
        # The last term covers float64's rounding in the projection, where a root magnifies it.
        rounding = 2**18 * scale * (queries.shape[1] * np.finfo(float).eps) ** 0.5
        error = self._moved + float(codes.moved.max()) + float(rounding)
        limits = np.where(work.queries.ids >= 0, NO_LIMIT, -NO_LIMIT).astype(SUM)
        rank, n_blocks = work.tally.rank, len(self.grid.sizes)
        is_hopeful = self._coding.shuffles and work.mutual
        ranks = _hopeful_ranks(rank, n_blocks) if is_hopeful else np.full(n_blocks + 1, rank)
        n_met = np.zeros(len(work.queries.sizes), np.int64)
        job = CodeScan(
            work, codes, self._codes, scale, error, limits, self._no_limits, homes, n_met, ranks
        )
        return partial(scan_codes, job), self._coding.coordinates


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

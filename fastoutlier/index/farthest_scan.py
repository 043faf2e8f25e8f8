"""Distances to the farthest point by flat scan, for the Euclidean and cosine metrics."""

from functools import partial

import numpy as np

from fastoutlier._kernels.pcod.farthest import UNDECIDED
from fastoutlier._kernels.pcod.farthest_scan import FarthestScan, scan_farthest
from fastoutlier._kernels.search.grid import UNBOUNDED, Grid, grid_radius
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._parallel import Workers
from fastoutlier.index.scan import Frame, count_blocks, full_blocks, scan_pairs, scan_queries


def scanned_distances(
    metric: int,
    points: np.ndarray,
    queries: np.ndarray,
    centre: np.ndarray,
    radii: tuple[np.ndarray, np.ndarray],
    patience: int,
    workers: Workers,
) -> np.ndarray:
    """`radii` are the points' and the queries' distances from the centre.

    A query is UNDECIDED if it lies far outside the points, or too many of them nearly tie.
    """
    radius, extent = grid_radius(metric, len(centre)), max(1.25 * float(radii[0].max()), 1e-300)
    frame, mutual = Frame(metric, centre, radius / extent, radius), queries is points

    def negated_grid(X: np.ndarray, order: np.ndarray) -> Grid:
        grid = frame.grid(X, order, full_blocks(len(order)), workers)
        for values in (grid.rows.view(np.int16), grid.offsets):
            np.negative(values, out=values)
        return grid

    inside = radii[1] <= extent
    out = np.where(inside, 0.0, UNDECIDED)
    if not inside.any():
        return out
    # In random order, a row meets a new farthest point only about log(n) times.
    grid = negated_grid(points, np.random.default_rng(0).permutation(len(points)))
    own = grid if mutual else negated_grid(queries, np.flatnonzero(inside))
    doubt = 2 * float(own.moved.max() + grid.moved.max()) + 4  # the 4 covers the halved offsets
    bounds = np.where(own.ids >= 0, 2, -UNBOUNDED).astype(np.int32)
    patiences = np.full(len(bounds), patience)
    job = FarthestScan(metric, own, grid, queries, points, mutual, doubt, bounds, patiences, out)
    run = scan_pairs if mutual else scan_queries
    run(count_blocks(job), partial(scan_farthest, job), LANES * LANES * len(centre), workers)
    return out

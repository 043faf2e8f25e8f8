"""Reverse neighbours of new wide rows, behind the filter of byte codes."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.code_scan import NO_LIMIT, reaching_pairs, set_limits
from fastoutlier._kernels.search.distance import as_length, paired_distances
from fastoutlier._kernels.search.grid import UNBOUNDED
from fastoutlier._kernels.search.lists import Lists, group_by
from fastoutlier._kernels.search.scan import Scan, Tally
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._parallel import Workers
from fastoutlier.index.coded_scan import CodeSearch
from fastoutlier.index.entries import ALL, in_chunks, tidied
from fastoutlier.space.training import TrainingSet

_TASK_PAIRS = 2 * 10**7


class CodedReach(NamedTuple):
    training: TrainingSet
    search: CodeSearch

    def within(self, queries: np.ndarray, reaches: np.ndarray, workers: Workers) -> Lists:
        search, (code, scale, relative, per_query, absolute) = self.search, self.search.precision
        grid, points, n = search.grid_of(queries, workers), search.grid, len(reaches)
        # The points stand in for the queries here, since it is they that have the bounds.
        error = per_query * grid.moved.max() + absolute
        lengths = np.minimum(as_length(code, reaches[points.ids[:n]]) * scale + error, UNBOUNDED)
        bounds = np.zeros(len(points.ids), np.int32)
        bounds[:n] = np.minimum((lengths * (1 + relative)) ** 2 + 1, UNBOUNDED)
        tally = Tally(np.empty((0, 1, 1)), bounds, 1, 1.0)
        job = search.start(Scan(code, grid, points, tally, bounds, False, False), workers)
        point_limits = job.no_limits.copy()
        set_limits(job._replace(queries=job.points, limits=point_limits))
        job.limits[:] = -NO_LIMIT

        def lists_of(start: int, stop: int) -> Lists:
            pairs = np.empty((2, 4 * LANES * (stop - start)), np.int32)
            if (count := reaching_pairs(job, point_limits, start, stop, pairs)) > pairs.shape[1]:
                reaching_pairs(
                    job, point_limits, start, stop, pairs := np.empty((2, count), np.int32)
                )
            rows, others = pairs[0, :count], pairs[1, :count]
            distances = paired_distances(code, queries, rows, self.training.compact, others)
            near = np.flatnonzero(distances <= reaches[others])
            order, edges = group_by(rows[near] - np.int32(start), stop - start)
            return tidied(
                Lists(edges[:-1], edges[1:], others[near[order]], distances[near[order]]), ALL
            )

        return in_chunks(lists_of, len(queries), LANES * (1 + _TASK_PAIRS // (LANES * n)), workers)

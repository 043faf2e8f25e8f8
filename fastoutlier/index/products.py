"""The index of the wide rows that codes can't serve, such as far ones: a filter by matrix product.

Points rank by `|p|^2 / 2 - q.p`. A product is off by at most `(columns + 4) eps |q| |p|` in any
order of summing, so every point that may be within the k-th distance is measured exactly.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.distance import EUCLIDEAN, TIE, all_distances, paired_distances
from fastoutlier._kernels.search.lists import Lists
from fastoutlier._parallel import Workers
from fastoutlier.index.entries import in_chunks, tidied
from fastoutlier.index.protocol import Answer, Request
from fastoutlier.space.training import TrainingSet

_CHUNK_PAIRS, _LEAST_QUERIES = 1 << 23, 16
# Past this share of the rows, a tree may well prune them, as it does in a tight core.
_MOST_OWN = 0.01


class ProductIndex(NamedTuple):
    training: TrainingSet
    own: bool

    def takes(self, answer: Answer) -> np.ndarray:
        are_few = len(answer.left) <= _MOST_OWN * self.training.n_points
        return np.full(len(answer.left), are_few or not self.own)

    def nearest(self, request: Request, workers: Workers) -> Answer:
        points, code, rank = self.training.compact, self.training.metric.code, request.rank
        kind, origin = np.finfo(points.dtype), np.zeros((1, points.shape[1]))
        norms = self.training.built("norms", lambda: all_distances(EUCLIDEAN, origin, points)[0])
        doubt, usual = 2 * (points.shape[1] + 8) * float(kind.eps), float(np.median(norms[::64]))
        # A large point may be off by more. So it is always measured, and never sets the cut-off.
        is_large = norms > 2 * usual
        with np.errstate(over="ignore"):
            halves = np.where(is_large, np.inf, norms**2 / 2).astype(points.dtype)

        @np.errstate(all="ignore")  # what overflows is measured
        def lists_of(start: int, stop: int) -> Lists:
            queries = request.queries[start:stop]
            lengths = all_distances(EUCLIDEAN, queries, origin)
            table = queries.astype(points.dtype) @ points.T
            np.subtract(halves, table, out=table)
            last = np.partition(table, rank - 1, axis=1)[:, rank - 1, None].astype(float)
            error = doubt * 2 * usual * (lengths + 2 * usual) + kind.tiny**0.5 * (1 + lengths)
            ties = 2 * (TIE - 1) * (lengths + 2 * usual) ** 2
            cut = np.where(
                np.isfinite(table.min(axis=1, keepdims=True)), last + 2 * error + ties, np.nan
            )
            lines, others = np.divmod(
                np.flatnonzero(~(table > cut.astype(table.dtype)) | is_large), len(points)
            )
            distances = paired_distances(code, queries, lines, points, others)
            edges = lines.searchsorted(np.arange(stop - start + 1))
            return tidied(Lists(edges[:-1], edges[1:], others.astype(np.int32), distances), rank)

        size, serial = _LEAST_QUERIES + _CHUNK_PAIRS // len(points), workers._replace(threads=1)
        lists = in_chunks(lists_of, len(request.queries), size, serial)  # BLAS has its own threads
        return Answer(lists, len(lists.points))

"""Collapses copies and grows the tree, on every core.

A small tree over a sample deals the rows into buckets. Copies land in the same one, so each
bucket finds its distinct points and grows its subtree alone, within the cache.
"""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.search.copies import distinct_rows, place_bucket
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._kernels.search.tree import MAX_DEPTH, Splits, Tree, descend, grow, link
from fastoutlier._parallel import Workers
from fastoutlier._validation import as_kernel_array
from fastoutlier.space.copies import CHUNK_VALUES, first_copies
from fastoutlier.space.sampling import bulk_scale, spaced

_BUCKETS = 64
_MOST_BUCKET_ROWS = 8192
_LEAST_BUCKET_VALUES = 1 << 14
_ROWS_PER_SAMPLE = 64
_WIDE_COLUMNS, _WIDE_WORK = 96, 10**11


class Collapsed(NamedTuple):
    """Distinct points, in the order of any tree, their copies, and the point that each row is."""

    points: np.ndarray
    weights: np.ndarray
    point_of_row: np.ndarray
    tree: Tree | None


class _Bucket(NamedTuple):
    rows: np.ndarray
    point_of_row: np.ndarray
    order: np.ndarray
    splits: Splits


def leaves_of(tree: Tree, X: np.ndarray, workers: Workers) -> np.ndarray:
    """The leaf that each row falls in."""
    leaves = np.empty(len(X), np.int32)
    workers.over_ranges(lambda a, b: descend(tree, X[a:b], leaves[a:b]), len(X), 1 << 15)
    return leaves


def _assemble(splits: Splits, order: np.ndarray) -> Tree:
    starts = np.zeros(len(splits.sizes) + 1, np.int64)
    splits.sizes.cumsum(out=starts[1:])
    return Tree(order, starts, splits.axes, splits.cuts, *link(splits.depths))


def _grow(points: np.ndarray, leaf_size: int, scale: float) -> tuple[np.ndarray, Splits]:
    order, *splits = grow(points, leaf_size, scale)
    return order, Splits(*splits)


def _grow_bucket(X: np.ndarray, rows: np.ndarray, scale: float) -> _Bucket:
    points, point_of_row = distinct_rows(X, rows)
    return _Bucket(rows, point_of_row, *_grow(points, LANES, scale))


def _grow_buckets(X: np.ndarray, workers: Workers) -> tuple[list[_Bucket], Splits]:
    """The buckets from left to right, and the splits of the whole tree."""
    n, columns = X.shape
    bucket_rows = min(
        max(n // _BUCKETS, _LEAST_BUCKET_VALUES // columns, 16 * LANES), _MOST_BUCKET_ROWS
    )
    sample = X if n <= bucket_rows else X[spaced(n, n // _ROWS_PER_SAMPLE)]
    scale = bulk_scale(sample, 0.0, 0)
    if n <= bucket_rows:
        bucket = _grow_bucket(X, np.arange(n), scale)
        return [bucket], bucket.splits
    sample_order, top = _grow(as_kernel_array(sample), bucket_rows // _ROWS_PER_SAMPLE, scale)
    rows, edges = group_by(leaves_of(_assemble(top, sample_order), X, workers), len(top.sizes))
    # One large array goes back to the system once freed; the buckets' many small ones would not.
    numbers = np.empty((2, n), np.int64)

    def grow_bucket(i: int) -> _Bucket:
        span = slice(edges[i], edges[i + 1])
        bucket, (point_of_row, order) = _grow_bucket(X, rows[span], scale), numbers[:, span]
        order = order[: len(bucket.order)]
        point_of_row[:], order[:] = bucket.point_of_row, bucket.order
        return _Bucket(bucket.rows, point_of_row, order, bucket.splits)

    buckets = workers.map(grow_bucket, range(len(top.sizes)), "Indexing")
    splits = Splits(*map(np.concatenate, zip(*(bucket.splits for bucket in buckets), strict=True)))
    seams = np.cumsum([len(bucket.splits.sizes) for bucket in buckets]) - 1
    splits.depths[:] += MAX_DEPTH
    splits.axes[seams], splits.cuts[seams], splits.depths[seams] = top.axes, top.cuts, top.depths
    return buckets, splits


def is_wide(n: int, columns: int) -> bool:
    """Whether rows are so wide and so many that a tree is seldom worth growing."""
    return columns >= _WIDE_COLUMNS and n * n * columns >= _WIDE_WORK


def collapse(X: np.ndarray, workers: Workers) -> Collapsed:
    """The distinct points of checked rows. They share no memory with X."""
    return _collapse_by_hash(X, workers) if is_wide(*X.shape) else _collapse_in_tree(X, workers)


def _collapse_by_hash(X: np.ndarray, workers: Workers) -> Collapsed:
    points = np.empty(X.shape, np.float32 if np.can_cast(X.dtype, np.float32) else np.float64)
    size, workers = 1 + CHUNK_VALUES // X.shape[1], workers._replace(progress=False)
    zero = points.dtype.type(0)  # adding it turns -0.0 into 0.0
    workers.over_ranges(lambda a, b: np.add(X[a:b], zero, out=points[a:b]), len(X), size)
    kept, point_of_row, weights = np.unique(first_copies(points, workers), False, True, True)
    if len(kept) < len(X) / 2:
        points = points[kept]
    elif len(kept) < len(X):  # in place, since a copy would double the memory
        for start in range(0, len(kept), size):
            part = kept[start : start + size]
            points[start : start + len(part)] = points[part]
    return Collapsed(points[: len(kept)], weights, point_of_row.astype(np.int32), None)


def _collapse_in_tree(X: np.ndarray, workers: Workers) -> Collapsed:
    # Embeddings come as float32, and a float64 copy of them would double a fit's memory.
    X = as_kernel_array(X, np.float32 if X.dtype == np.float32 else np.float64)
    buckets, splits = _grow_buckets(X, workers)
    firsts = [0, *accumulate(len(bucket.order) for bucket in buckets)]
    points, weights = np.empty((firsts[-1], X.shape[1])), np.zeros(firsts[-1], np.int64)
    point_of_row = np.empty(len(X), np.int32)
    workers.map(
        lambda i: place_bucket(X, *buckets[i][:3], firsts[i], points, weights, point_of_row),
        range(len(buckets)),
    )
    return Collapsed(points, weights, point_of_row, _assemble(splits, np.arange(len(points))))


def tree_over(points: np.ndarray, workers: Workers) -> Tree:
    """A tree over points that keep their numbering."""
    collapsed = _collapse_in_tree(points, workers)
    if len(collapsed.points) < len(points):
        raise ValueError("An index needs distinct points, but some are copies of others.")
    order = np.empty(len(points), np.int64)
    order[collapsed.point_of_row] = np.arange(len(points))
    assert collapsed.tree
    return collapsed.tree._replace(order=order)

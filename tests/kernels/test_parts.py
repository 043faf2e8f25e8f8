"""The search's building blocks, each against plain NumPy."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier._kernels.search.distance import paired_distances
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._kernels.search.shortlist import WIDTH, key_id, offer
from fastoutlier._kernels.search.tile import LANES, distance_tiles
from fastoutlier._parallel import Workers
from fastoutlier.space.collapse import collapse, leaves_of
from fastoutlier.space.metrics import METRICS
from tests import awkward, naive


@numba.njit
def shortlisted_ids(values, depth):
    lists = np.full((1, depth, WIDTH), np.inf)
    for i in range(len(values)):
        offer(lists, 0, values[i], i)
    return [key_id(key) for key in lists[0].T.copy().ravel() if key < np.inf]


@numba.njit
def run_tiles(metric, queries, blocks, out):
    distance_tiles(metric, queries, np.arange(len(queries)), len(queries), blocks, 0, out)


@given(st.lists(st.integers(0, 50), min_size=1, max_size=80), st.integers(1, 7))
def test_a_shortlist_keeps_the_smallest_in_order(values, depth):
    expected = np.argsort(values, kind="stable")[: depth * WIDTH]
    assert_array_equal(shortlisted_ids(np.array(values, float), depth), expected)


@pytest.mark.parametrize("metric", naive.METRICS[:3])
@pytest.mark.parametrize("columns", [1, 4, 7, 130])
def test_tiles_and_exact_distances(metric, columns):
    queries, points = np.split(np.random.default_rng(0).normal(size=(8 + LANES, columns)), [8])
    true, out = naive.distances(queries, points, metric), np.empty((8, LANES), np.float32)
    run_tiles(
        METRICS[metric].code, queries.astype("f4"), points.T[None].astype("f4", order="C"), out
    )
    assert_allclose(np.sqrt(out) if metric == "euclidean" else out, true, rtol=1e-5, atol=1e-6)
    i, j = np.indices(true.shape).reshape(2, -1)
    assert_allclose(
        paired_distances(METRICS[metric].code, queries, i, points, j), true.ravel(), rtol=1e-14
    )


@given(st.lists(st.integers(0, 9)))
def test_group_by(labels):
    order, starts = group_by(np.array(labels, np.int32), 10)
    assert_array_equal(order, np.argsort(labels, kind="stable"))
    assert_array_equal(np.diff(starts), np.bincount(np.array(labels, int), minlength=10))


@pytest.mark.parametrize("kind", awkward.KINDS)
def test_collapse_finds_the_distinct_rows(kind):
    X = kind(np.random.default_rng(1), (30_000, 3))
    points, weights, point_of_row, tree = collapse(X, Workers(3))
    assert_array_equal(points[point_of_row], X)
    assert len(points) == len(np.unique(X, axis=0)) == tree.starts[-1]
    assert_array_equal(weights, np.bincount(point_of_row))
    assert np.diff(tree.starts).max() <= LANES


def test_a_point_descends_to_its_own_leaf():
    points, _, _, tree = collapse(np.random.default_rng(2).normal(size=(30_000, 3)), Workers(3))
    own = np.repeat(np.arange(len(tree.axes)), np.diff(tree.starts))
    assert_array_equal(leaves_of(tree, points, Workers(3)), own)

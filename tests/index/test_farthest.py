from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index import plan
from fastoutlier.index.farthest import farthest_distances
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet
from tests import naive
from tests.naive_pcod import distances


def assert_farthest(X, queries, metric, unit=1.0):
    training = TrainingSet.of(X * unit, METRICS[metric], SERIAL)
    expected = distances(queries, X, metric).max(axis=1) * (1 if metric == "cosine" else unit)
    own = []
    for strategy in ("tree", "scan"):
        with patch.object(plan, "STRATEGY", strategy):
            found = farthest_distances(
                training, training.metric.prepare(queries * unit), Workers(2)
            )
            own.append(farthest_distances(training, training.points, Workers(2)))
        np.testing.assert_allclose(found, expected, rtol=1e-12)
    np.testing.assert_array_equal(*own)


def shapes():
    rng = np.random.default_rng(0)
    normal, angles = rng.normal(size=(1200, 3)), rng.uniform(0, 7, 1200)
    return {
        "ring": np.column_stack([np.cos(angles), np.sin(angles)]),
        "wide": rng.normal(size=(300, 70)),
        "heavy tails": rng.standard_cauchy((1200, 4)),
        "far clusters": normal + 1e9 * (angles[:, None] > 3),
        "far from the origin": normal + 1e12,
        "one huge row": np.vstack([normal, [1e30, 0, 0]]),
        "all tied": np.eye(260),
        "lattice": rng.integers(1, 3, (1200, 10)).astype(float),
    }


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("shape", shapes())
def test_awkward_shapes(shape, metric):
    X = shapes()[shape]
    assert_farthest(X, np.vstack([X, X[:9] * 1e3, X[:9] - 1e8, X[:9] + 1e40]), metric)


@pytest.mark.parametrize("shape", ["ring", "wide", "heavy tails", "all tied", "lattice"])
def test_cosine(shape):
    X = shapes()[shape]
    assert_farthest(X, np.vstack([X, X[:9] - 5]), "cosine")


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_extreme_units(unit):
    X = shapes()["heavy tails"]
    assert_farthest(X, X, "euclidean", unit)


@given(st.integers(1, 200), st.integers(2, 9), st.sampled_from(naive.METRICS), st.integers(0, 99))
def test_random_points(n, columns, metric, seed):
    rng = np.random.default_rng(seed)
    assert_farthest(rng.normal(size=(n, columns)), rng.normal(size=(40, columns)) * 2, metric)

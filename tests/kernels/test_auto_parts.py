"""AutoDetector's kernels, each against a naive reference."""

import numpy as np
import pytest
from fastoutlier._kernels.auto.effects import UNIT, add_by_slot, add_to_sums
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier._kernels.auto.linear import fill_gaps, multiply
from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.scales import scale_cells
from fastoutlier._parallel import SERIAL
from fastoutlier.recipe.correlations import learn_precision
from fastoutlier.recipe.references import learn_references
from fastoutlier.recipe.scales import learn_scales
from tests import naive, naive_auto


@given(arrays(np.int16, st.integers(4, 40), elements=st.integers(-5, 300)))
def test_scaled_values_and_leads(column):
    assume(np.ptp(column))
    cells = np.append(column, np.nan)[:, None]
    values, leads = scale_cells(cells, learn_scales(cells, np.array([False]), SERIAL)[0])
    expected = naive_auto.scaled_column(column.astype(float))
    assume(leads.max() < 40)  # past that, the usual range may be cut short
    assert_allclose([values[:-1, 0], leads[:-1, 0]], expected, atol=1e-9)
    assert np.isnan(values[-1, 0]) and leads[-1, 0] == 0


def assert_distances_match(rows, points, clean_history):
    references = learn_references(points, np.arange(points.shape[1]), clean_history)
    central, spacings = (
        references.barred[0, : len(points)] == 0,
        references.spacings[0, : len(points)],
    )
    apart = np.sort(naive.distances(points, np.unique(points, axis=0), "manhattan"), axis=1)
    assert_allclose(spacings, apart[:, 1 : references.near + 1].mean(axis=1), rtol=1e-5)
    expected = naive_auto.reference_distances(
        rows, points, central, spacings, references.near, references.wide
    )
    assert_allclose(reference_distances(rows, references), expected, rtol=1e-4)
    return central


@pytest.mark.parametrize(("count", "columns"), [(2, 1), (33, 3), (448, 20), (1024, 7)])
@pytest.mark.parametrize("clean_history", [False, True])
def test_reference_distances(count, columns, clean_history):
    rows = np.random.default_rng(0).normal(size=(count + 21, columns))
    central = assert_distances_match(rows[-40:], rows[:count], clean_history)
    assert central.sum() == (count if clean_history else np.ceil(0.9 * (count - 1)) + 1)


@given(
    arrays(np.int8, st.tuples(st.integers(2, 70), st.integers(1, 4)), elements=st.integers(-2, 2))
)
def test_reference_distances_among_ties_and_copies(points):
    assume(np.ptp(points, axis=0).any())
    assert_distances_match(np.vstack([points, points + 0.5]), points.astype(float), False)


@pytest.mark.parametrize("columns", [1, 6, 37])
def test_products_and_gaps_follow_the_dense_inverse_covariance(columns):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, columns)) + rng.normal(size=(2000, 1))
    precision = learn_precision(rows, np.full(columns, 0.485))
    dense = np.linalg.inv(rows.T @ rows / len(rows) + 0.1 * np.eye(columns))
    assert_allclose(multiply(rows[:21], precision), rows[:21] @ dense, atol=1e-9)
    filled = np.where(rng.random((50, columns)) < 0.3, np.nan, rows[:50])
    gaps = np.isnan(filled)
    fill_gaps(filled, precision)
    assert_array_equal(filled[~gaps], rows[:50][~gaps])
    for row, gap in zip(filled, gaps, strict=True):
        expected = -np.linalg.solve(dense[gap][:, gap], dense[gap][:, ~gap] @ row[~gap])
        assert_allclose(row[gap], expected, atol=5e-3)


def test_sums_by_slot():
    rng = np.random.default_rng(0)
    values, slots = 3 * rng.normal(size=(200, 3)), rng.integers(4, size=200)
    values[::7, 1] = np.nan
    add_to_sums(values, slots, sums := np.zeros((4, 3, 3), np.int64))
    for slot, (counts, totals, squares) in enumerate(sums):
        own = values[slots == slot].clip(-6, 6)
        assert_array_equal(counts, np.isfinite(own).sum(axis=0))
        assert_allclose(
            [totals * UNIT, squares * UNIT], np.nansum([own, own**2], axis=1), atol=1e-4
        )
    add_by_slot(table := rng.normal(size=(4, 3)), slots, -1.0, shifted := values.copy())
    assert_array_equal(shifted, values - table[slots])

"""AutoDetector's kernels on inputs made here, against naive references or by their properties."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier._kernels.auto.growth import choose_splits, clipped_residuals, fill_table
from fastoutlier._kernels.auto.linear import LowRank, fill_gaps, multiply
from fastoutlier._kernels.auto.lookups import (
    FOLDS,
    LEVELS,
    Lookups,
    add_doubts,
    hash_codes,
    look_up,
    set_levels,
)
from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.scales import KNOTS, Scales, judge_cells, scale_cells, to_spreads
from fastoutlier._kernels.auto.vectors import centre_vectors
from fastoutlier.recipe.references import ReferenceRows
from tests import naive_auto

# FOLDS, LEVELS and KNOTS serve only as the sizes of arrays.
rngs = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def with_gaps(values, rng, share=0.2):
    return np.where(rng.random(values.shape) < share, np.nan, values)


def draw_codes(rng, sizes, n):
    return np.array([rng.integers(size, size=n) for size in sizes], np.int32)


def draw_scales(rng, counts):
    """Columns of that many knots, whose usual range runs from the first to the last."""
    width = len(counts)
    knots, edges = np.full((width, KNOTS), np.inf), np.empty((width, 2))
    for c, count in enumerate(counts):
        knots[c, :count] = rng.normal(0, 50) + rng.uniform(0.1, 3, count).cumsum()
        edges[c] = knots[c, [0, count - 1]]
    heights = rng.uniform(0.01, 1, (width, KNOTS, 2)).cumsum(axis=1)
    bins = np.tile(np.arange(1, KNOTS + 1, dtype=np.int32), (width, 1))
    return Scales(knots, heights, edges, rng.uniform(1, 9, width), *np.zeros((2, width, 2)), bins)


def scaled(cells, scales):
    codes = np.full(cells.shape[::-1], -7, np.int32)
    return *scale_cells(cells, scales, codes), codes.T


@given(rngs, st.lists(st.integers(1, KNOTS - 1), min_size=1, max_size=4))
def test_cells_follow_the_broken_line(rng, counts):
    scales = draw_scales(rng, counts)
    cells = rng.uniform(scales.edges[:, 0] - 9, scales.edges[:, 1] + 9, (60, len(counts)))
    cells[:2] = scales.edges.T
    positions, values, leads, codes = scaled(cells, scales)
    for c, count in enumerate(counts):
        knots, own = scales.knots[c, :count], cells[:, c]
        within, line = (np.interp(own, knots, heights) for heights in scales.heights[c, :count].T)
        past = own - own.clip(knots[0], knots[-1])
        assert_allclose(values[:, c], line)
        assert_allclose(leads[:, c], np.abs(past) / scales.units[c])
        assert_array_equal(np.sign((positions[:, c] - within).round(10)), np.sign(past))
        assert (np.diff(positions[own.argsort(), c]) >= 0).all()
        apart = np.abs(own[:, None] - knots)
        assert_allclose(apart[np.arange(60), codes[:, c] - 1], apart.min(axis=1), atol=0.01)


def test_gaps_words_and_huge_cells():
    scales = draw_scales(np.random.default_rng(0), [KNOTS - 1])
    cells = np.array([[np.nan, np.inf, -np.inf, -1e300, 1e300]]).T.copy()
    positions, values, leads, codes = scaled(cells, scales)
    assert np.isnan([positions[:3], values[:3]]).all() and not leads[:3].any()
    assert np.isfinite(np.float32([positions[3:], values[3:], leads[3:]])).all()
    assert codes.ravel().tolist() == [0, 0, 0, 1, KNOTS - 1]


@given(rngs, st.integers(0, 1), st.floats(0.1, 50))
def test_a_shared_lead_counts_for_less_on_its_own_side(rng, side, lead):
    scales, steps = draw_scales(rng, [9]), np.geomspace(0.01, 1e4, 20)
    cells = np.append(scales.edges[0, 0] - steps, scales.edges[0, 1] + steps)[:, None].copy()
    alone = scaled(cells, scales)[2].reshape(2, -1)
    scales.shared[0, side] = lead
    shared = scaled(cells, scales)[2].reshape(2, -1)
    assert_array_equal(shared[1 - side], alone[1 - side])
    assert (shared[side] < alone[side]).all() and (np.diff(shared[side], prepend=0) > 0).all()


@given(rngs)
def test_spreads_go_by_deviation_side_and_tail(rng):
    variances, units = rng.uniform(0.1, 4, (30, 3)), rng.uniform(1, 5, (2, 3))
    values, expected = with_gaps(rng.normal(size=(30, 3)), rng), rng.normal(size=(30, 3))
    values[0] = 0
    to_spreads(spreads := variances.copy(), values, expected, units)
    known = np.nan_to_num(values)
    room = spreads / np.sqrt(variances) / np.where(known > expected, units[1], units[0])
    assert_allclose(room[known == 0], 1)
    assert (np.diff(room.ravel()[np.abs(known).argsort(axis=None)]) > -1e-12).all()
    assert (room[np.abs(known) > 0.01] > 1).all()


def judged(parts, bar, width, scales=None):
    scales = scales or draw_scales(np.random.default_rng(0), [2] * parts[0].shape[1])
    judge_cells(*parts, scales, bar, out := np.zeros((2, len(parts[0]), width)))
    return out


@given(rngs)
def test_the_worst_cell_decides(rng):
    values, expected = with_gaps(rng.normal(size=(30, 4)), rng, 0.4), rng.normal(size=(30, 4))
    leads = rng.exponential(3, (30, 4)) * (rng.random((30, 4)) < 0.3)
    parts = values, leads, expected, (spreads := rng.uniform(0.1, 2, (30, 4)))
    residuals, extremes = judged(parts, 0.7, 1)[:, :, 0]
    assert_allclose(residuals, np.nan_to_num(np.abs(values - expected) / spreads).max(axis=1))
    alone = judged(parts, 0.7, 4)[1]
    assert_array_equal(extremes, alone.max(axis=1))
    assert_array_equal(alone > 0, leads > 0)
    assert (alone >= leads / 0.7).all()


def test_extremeness_rises_with_the_lead_and_the_residual():
    misses, leads = np.meshgrid(np.linspace(0, 9, 10), np.geomspace(0.01, 1e20, 60))
    parts = misses, leads, 0 * leads, np.ones_like(leads)
    extremes = judged(parts, 1.0, 10)[1]
    assert np.isfinite(extremes).all() and (np.diff(extremes, axis=0) > 0).all()
    assert (np.diff(extremes[:10], axis=1) > 0).all()


def test_a_groups_alarm_sounds_on_its_own_side_and_only_near_it():
    values, leads = np.array([[-1.0], [-1.0], [1.0]]), np.array([[0.99], [0.01], [0.99]])
    parts, scales = (
        (values, leads, 0 * values, values**2),
        draw_scales(np.random.default_rng(0), [2]),
    )
    quiet = judged(parts, 1.0, 1, scales)[1]
    scales.shared[0], scales.alarms[0, 0] = 99, 7
    assert_allclose((judged(parts, 1.0, 1, scales)[1] - quiet).ravel(), [7, 0, 0], atol=1e-3)


def levels_of(expected):
    set_levels(codes := np.full((2, len(expected)), -7, np.int32), np.ascontiguousarray(expected))
    assert (codes[0] == -7).all()
    return codes[1]


def test_levels_rise_through_every_code():
    levels = levels_of(np.r_[-np.inf, -1e300, np.linspace(-50, 50, 20_001), 1e300, np.inf])
    assert (np.diff(levels) >= 0).all()
    assert_array_equal(np.unique(levels), np.arange(LEVELS))


@given(rngs, st.lists(st.integers(0, 3), min_size=1, max_size=4), st.booleans())
def test_lookups_sum_each_targets_tables(rng, n_tables, has_levels):
    sizes, starts = np.append(rng.integers(1, 6, 3), LEVELS), np.cumsum([0, *n_tables])
    splits = rng.integers(-1, 3, (starts[-1], 3, 2)).astype(np.int32)
    splits[::2, 1] = 3, rng.choice([-1, LEVELS // 2])
    lengths = [np.prod([sizes[f] if c < 0 else 2 for f, c in own if f >= 0]) for own in splits]
    tables = [rng.normal(size=(int(length), FOLDS)).astype(np.float32) for length in lengths]
    lines = np.vstack([np.empty((0, FOLDS), np.float32), *tables])
    lookups = Lookups(starts, splits, np.cumsum([0, *map(len, tables)]), lines)
    codes, folds = draw_codes(rng, sizes, 19), draw_codes(rng, [FOLDS], 19)[0]
    expected = rng.normal(size=(19 * has_levels, len(n_tables)))
    found = look_up(lookups, codes.copy(), sizes, folds, expected)
    for target, sums in enumerate(found.T):
        if has_levels:
            codes[-1] = levels_of(expected[:, target])
        own = range(starts[target], starts[target + 1])
        for row, fold, total in zip(codes.T, folds, sums, strict=True):
            entries = [tables[t][naive_auto.key_of(row, splits[t], sizes), fold] for t in own]
            assert total == pytest.approx(sum(entries), abs=1e-5)


@given(rngs)
def test_hashes_are_equal_just_where_the_chosen_codes_are(rng):
    codes, features = draw_codes(rng, [3] * 5, 80), np.flatnonzero(rng.random(5) < 0.7)
    hashes, own = hash_codes(codes, features), codes[features].T
    assert_array_equal(hashes[:, None] == hashes, (own[:, None] == own).all(axis=2))
    assert_array_equal(hash_codes(codes[:, 5:9].copy(), features), hashes[5:9])


def test_hashes_share_a_grid_of_codes_evenly_among_folds():
    codes = np.indices((64, 64), np.int32).reshape(2, -1)
    folds = (hash_codes(codes, np.arange(2)) % np.uint64(FOLDS)).astype(int)
    assert_allclose(np.bincount(folds), len(folds) / FOLDS, rtol=0.2)


@given(rngs, st.floats(0, 1))
def test_doubts_weigh_the_novelty_of_each_predictor(rng, share):
    sizes = rng.integers(1, 6, 5)
    novelties = [rng.random(size) * (rng.random(size) < share) for size in sizes]
    codes, before = draw_codes(rng, sizes, 12), rng.random((12, 3))
    predictors, reliances = rng.integers(4, size=(3, 2)), rng.random((3, 2))
    firsts, after = sizes.cumsum() - sizes, before.copy()
    add_doubts(after, codes, firsts, np.concatenate(novelties), predictors, reliances)
    new = np.array([own[at] for own, at in zip(novelties, codes, strict=True)])
    assert_allclose(after, before + np.einsum("tci,tc->it", new[predictors], reliances))


def grown(codes, sizes, residuals, depth, first=(), n=None, candidates=None):
    splits = np.full((depth, 2), -1, np.int32)
    splits[: len(first), 0] = first
    candidates = np.arange(len(sizes)) if candidates is None else np.array(candidates)
    n = n or len(residuals)
    return splits, *choose_splits(codes, sizes, candidates, residuals, splits, len(first), n)


def keys_of(codes, splits, sizes):
    return np.array([naive_auto.key_of(row, splits, sizes) for row in codes.T])


@given(rngs)
def test_each_cut_has_the_best_held_out_gain(rng):
    sizes, n = rng.integers(2, 6, 3), 70
    codes = draw_codes(rng, sizes, n + 10)
    residuals = 4 * (codes[0] > 0) - 3 * (codes[1] > 1) + rng.normal(size=n + 10)
    residuals = with_gaps(residuals - residuals.mean(), rng, 0.1).astype(np.float32)
    splits, keys, n_keys, gains = grown(codes, sizes, residuals, 2, n=n)
    assert_array_equal(keys, keys_of(codes, splits, sizes))
    assert keys.max() < n_keys and not gains[splits[:, 0] < 0].any()

    def gain(splits):
        own = residuals[:n].astype(float)
        return naive_auto.held_out_gain(keys_of(codes, splits, sizes)[:n], own) / np.nansum(own**2)

    for depth in np.flatnonzero(splits[:, 0] >= 0):
        cuts = [(f, cut) for f, size in enumerate(sizes) for cut in range(size - 1)]
        best, found = max(gain([*splits[:depth], cut]) for cut in cuts), gains[: depth + 1].sum()
        if splits[depth, 1] < 0:  # parting all codes bears a charge, and still beat every cut
            assert best - 1e-4 <= found <= gain(splits[: depth + 1]) + 1e-4
        else:
            assert_allclose([best, gain(splits[: depth + 1])], found, atol=1e-4)


def test_splits_find_steps_labels_and_opened_combinations():
    rng, sizes = np.random.default_rng(0), np.array([2, 2, 20, 300, *[9] * 20])
    codes, noise = draw_codes(rng, sizes, 3000), rng.normal(0, 0.1, 3000)

    def found(signal, **options):
        residuals = (signal - np.mean(signal) + noise).astype(np.float32)
        splits = grown(codes, sizes, residuals, 3, **options)[0]
        return splits[splits[:, 0] >= 0].tolist()

    assert found(codes[2] > 12) == [[2, 12]]
    assert found(codes[2] > 12, candidates=[0, 1]) == []
    assert found(rng.normal(size=300)[codes[3]]) == [[3, -1]]
    assert found(codes[0] ^ codes[1], first=[0]) == [[0, -1], [1, 0]]
    assert found(0.0, candidates=[0, 1]) == found(np.nan) == []


@given(rngs, st.sampled_from([0.1, 1.0, np.inf]), st.sampled_from([0, 0.3, 1]))
def test_clipped_residuals(rng, limit, share):
    left = with_gaps(rng.normal(size=(25, FOLDS)), rng, share).astype(np.float32)
    folds, out = draw_codes(rng, [FOLDS], 25)[0], np.empty(25, np.float32)
    variance = clipped_residuals(left, folds, limit, out)
    own = left[np.arange(25), folds].clip(-limit, limit)
    assert_allclose(out, own, rtol=1e-6)
    assert_allclose(variance, np.nanmean(own**2) if np.isfinite(own).any() else 0, rtol=1e-5)


@given(rngs, st.sampled_from([0.5, np.inf]), st.floats(0.1, 1))
def test_a_table_holds_the_shrunk_means_of_the_other_folds(rng, limit, rate):
    keys, held_out = draw_codes(rng, [5, FOLDS + 1], 30) - np.int32([[0], [1]])
    before = rng.normal(size=(30, FOLDS)).astype(np.float32)
    before[rng.random(30) < 0.2] = np.nan
    table = fill_table(keys, 6, held_out, limit, rate, after := before.copy())
    for key, fold in np.ndindex(table.shape):
        own = before[(keys == key) & (held_out != fold), fold].clip(-limit, limit)
        assert table[key, fold] == pytest.approx(rate * np.nanmean([0, *own]), abs=1e-5)
    assert_allclose(after, before - table[keys], atol=1e-6)


@given(rngs, st.integers(1, 40))
def test_centred_vectors(rng, size):
    cells, centre = with_gaps(rng.normal(5, 3, (9, size)), rng), rng.normal(5, 1, size)
    widths, scale = rng.uniform(1, 3, size), rng.uniform(0.1, 9)
    points, sizes = centre_vectors(cells, centre, scale, widths)
    assert_allclose(points, np.nan_to_num((cells - centre) / scale), rtol=1e-6)
    assert_array_equal(points, points.astype(np.float32))
    assert_allclose(sizes, [np.linalg.norm(points, axis=1), np.abs(points / widths).max(axis=1)])


def test_a_word_or_a_huge_number_in_a_vector_lies_far_off():
    cells = np.array([[np.inf, 1e300, -1e300, 1000.0]])
    (point,), sizes = centre_vectors(cells, np.zeros(4), 1.0, np.ones(4))
    assert point[0] == point[1] == -point[2] > point[3] == 1000 and np.isfinite(sizes).all()


@given(rngs, st.integers(2, 150), st.integers(1, 9), st.sampled_from([1, 3, 200]))
def test_reference_distances(rng, count, columns, reach):
    """Whole numbers tie exactly or not at all. A short reach makes many ties and copies."""
    points = rng.integers(-reach, reach + 1, (count, columns)).astype(np.float32)
    rows = np.vstack([points[:9], rng.integers(-2 * reach, 2 * reach, (12, columns))])
    central, spacings = (rng.random(count) < 0.8) | (np.arange(count) < 2), rng.random(count)
    near, wide = sorted(rng.integers(1, central.sum(), 2).tolist())
    references = ReferenceRows(points, near, wide, spacings, central).laid_out()
    expected = naive_auto.reference_distances(rows, points, central, spacings, near, wide)
    assert_allclose(reference_distances(rows, references), expected, rtol=1e-4)


@given(rngs, st.integers(1, 40), st.integers(1, 40), st.integers(0, 40))
def test_products_follow_the_dense_matrix(rng, columns, rank, n):
    base, (left, right) = rng.normal(size=columns), rng.normal(size=(2, columns, rank))
    rows, matrix = rng.normal(size=(n, columns)), LowRank.of_factors(base, left, right)
    products = multiply(rows, matrix)
    assert_allclose(products, rows @ (np.diag(base) + left @ right.T), atol=1e-10)
    assert_array_equal(multiply(rows[3:4], matrix), products[3:4])


@given(rngs, st.integers(1, 40), st.integers(1, 5), st.sampled_from([0.1, 0.5, 1]))
def test_gaps_take_their_conditional_means(rng, columns, rank, share):
    base, factors = rng.uniform(1, 2, columns), rng.uniform(-0.15, 1, rank)
    axes = rng.normal(size=(rank, columns))
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    dense = np.diag(base) + axes.T @ np.diag(factors) @ axes
    rows = with_gaps(rng.normal(size=(8, columns)), rng, share)
    fill_gaps(filled := rows.copy(), LowRank.of(base, axes, factors))
    for row, own, gap in zip(rows, filled, np.isnan(rows), strict=True):
        assert_array_equal(own[~gap], row[~gap])
        expected = -np.linalg.solve(dense[gap][:, gap], dense[gap][:, ~gap] @ row[~gap])
        assert_allclose(own[gap], expected, atol=5e-3)

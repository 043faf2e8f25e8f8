"""An expected value and a spread for every number, given the rest of its row."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.linear import LowRank, fill_gaps, multiply
from fastoutlier._kernels.auto.lookups import (
    FOLDS,
    UNUSED,
    Lookups,
    add_doubts,
    look_up,
    set_levels,
)
from fastoutlier._kernels.auto.scales import to_spreads
from fastoutlier._parallel import Workers
from fastoutlier.recipe.boosting import Boosted, Coded, boost, join
from fastoutlier.recipe.columns import Read, Reader
from fastoutlier.recipe.correlations import learn_precision

_CURVE_RATES, _SPREAD_RATES, _SPREAD_DEPTH = [0.7] * 10, [0.6] * 6, 3
_CANDIDATES, _BAND = 32, 512
_OPENERS = 6
_DECIDING_ROWS = 4096
_LEAST_SPREAD = 0.04
# This share of the variance that ties conceal is noise: a count can't miss by less than one.
_TIED = 0.25
# A residual counts in the size that this share of its column's reach, since a deviation that many
# rows share is a pattern.
_COMMON, _FEW, _LEAST_UNIT = 0.0035, 6, 2.0
# A code that this many sampled rows hold is familiar.
_FAMILIAR = 4
_NO_LEVELS = np.empty((0, 0))


class Expectations(NamedTuple):
    groups: Lookups  # the shifts of those numbers that categories and cycles move
    precision: LowRank  # of the numbers, followed by the shifts
    curves: Lookups
    variances: Lookups  # logarithms, beside the usual ones
    usual_variances: np.ndarray  # (numbers,)
    novelties: np.ndarray  # of each code of each feature, from 0 to 1
    predictors: np.ndarray  # (numbers, candidates)
    reliances: np.ndarray  # likewise: the variance that is left unexplained without each
    units: np.ndarray  # (2, numbers): of the residuals below and above, in spreads


def expect(model: Expectations, reader: Reader, rows: Read) -> tuple[np.ndarray, np.ndarray]:
    """Each number's expected value, and the residual that counts as 1, on the common scale."""
    keys = rows.codes, reader.sizes, _folds(rows)
    shifts = _shifts(model.groups, *keys)
    expected = _linear(model.precision, rows.values, shifts)
    expected += look_up(model.curves, *keys, _NO_LEVELS)
    variances = look_up(model.variances, *keys, expected)
    variances += model.usual_variances
    np.exp(variances.clip(-50, 50, out=variances), out=variances)
    variances += _TIED * reader.columns.concealed
    add_doubts(
        variances, rows.codes, reader.firsts, model.novelties, model.predictors, model.reliances
    )
    to_spreads(variances, rows.values, expected, model.units)
    return expected, variances


def _folds(rows: Read) -> np.ndarray:
    return (rows.hashes % np.uint64(FOLDS)).astype(np.int32)


def _shifts(groups: Lookups, codes: np.ndarray, sizes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    shifts = look_up(groups, codes, sizes, folds, _NO_LEVELS)
    return np.where(shifts == 0, np.nan, shifts)  # no row taught that entry


def _linear(precision: LowRank, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    filled = np.hstack([values, shifts])
    fill_gaps(filled, precision)
    residuals = multiply(filled, precision)
    residuals /= precision.diagonal
    filled -= residuals
    return np.ascontiguousarray(filled[:, : values.shape[1]])


def learn_expectations(reader: Reader, many: Read, rows: Read, workers: Workers) -> Expectations:
    """`many` rows teach the groups, which may be small. A part of them, `rows`, teach the rest."""
    n_numbers, sizes = reader.n_numbers, reader.sizes
    coded, groups = _coded(rows, sizes, _DECIDING_ROWS), _learn_groups(reader, many, workers)
    moved = [at for at, group in enumerate(groups) if group.tables]
    lookups = join([groups[at] for at in moved], sizes)
    shifts = _shifts(lookups, rows.codes, sizes, coded.folds)
    concealed = np.append(reader.columns.concealed, np.zeros(len(moved)))
    precision = learn_precision(np.hstack([rows.values, shifts]), concealed)
    residuals = rows.values - _linear(precision, rows.values, shifts)
    predictors = _choose_predictors(reader, rows)

    def learn(at: int) -> tuple[Boosted, Boosted, float]:
        own = reader.without_own(at, predictors[at])
        curve = boost(coded, residuals[:, at], own, _CURVE_RATES)
        expected = np.nan_to_num(rows.values[:, at] - curve.residuals)
        return curve, *_learn_spread(coded, own, expected, np.abs(curve.residuals))

    curves, variances, usual = zip(*workers.map(learn, range(n_numbers)), strict=True)
    counts = [np.bincount(own, minlength=size) for own, size in zip(many.codes, sizes, strict=True)]
    model = Expectations(
        lookups,
        precision,
        join(curves, sizes),
        join(variances, sizes),
        np.array(usual, np.float64),
        np.maximum(1 - np.maximum(np.concatenate(counts) - 1, 0) / _FAMILIAR, 0) ** 2,
        predictors,
        _reliances(precision, predictors, {at: groups[at] for at in moved}, curves),
        np.ones((2, n_numbers)),
    )
    expected, spreads = expect(model, reader, rows)
    misses = (rows.values - expected) / spreads
    units = np.array([common_sizes(sign * misses, _COMMON, _FEW) for sign in (-1, 1)])
    return model._replace(units=np.fmax(units, _LEAST_UNIT))


def _learn_spread(
    rows: Coded, predictors: np.ndarray, expected: np.ndarray, misses: np.ndarray
) -> tuple[Boosted, float]:
    """The logarithm of a number's variance: tables around its usual value, and that value."""
    features = np.append(predictors, len(rows.sizes) - 1)
    own = rows._replace(codes=rows.codes[features], sizes=rows.sizes[features])
    set_levels(own.codes, expected)  # in a copy, as other threads have other levels
    logarithms = 2 * np.log(misses + _LEAST_SPREAD + _mean(misses) / 2)
    usual, candidates = _mean(logarithms), np.arange(len(features))
    spread = boost(own, logarithms - usual, candidates, _SPREAD_RATES, depth=_SPREAD_DEPTH)
    for splits in spread.splits:
        splits[:, 0] = np.append(features, UNUSED)[splits[:, 0]]
    return spread, usual


def _mean(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else 0.0


def _coded(rows: Read, sizes: np.ndarray, n_deciding: int) -> Coded:
    folds, held_out = _folds(rows), np.full(len(rows.hashes), -1, np.int32)
    firsts = np.unique(rows.hashes, return_index=True)[1]
    held_out[firsts] = folds[firsts]
    return Coded(rows.codes, sizes, folds, held_out, min(n_deciding, len(folds)))


def _learn_groups(reader: Reader, rows: Read, workers: Workers) -> list[Boosted]:
    sizes, labels = reader.sizes, reader.varying[reader.varying >= reader.n_numbers]
    if not len(labels):
        return []
    coded = _coded(rows, sizes, len(rows.hashes))

    def learn(at: int) -> Boosted:
        own = reader.without_own(at, labels)
        # A value may follow a combination of labels and none alone, which no greedy step sees.
        coarse = own[np.argsort(sizes[own], kind="stable")[:_OPENERS]].tolist()
        firsts = [*combinations(coarse, 1), *combinations(coarse, 2)]
        openings = [first for first in firsts if sizes[[*first]].prod() <= len(rows.hashes)]
        return boost(coded, rows.values[:, at], own, [1.0], openings, fills=3)

    return workers.map(learn, range(reader.n_numbers))


def _choose_predictors(reader: Reader, rows: Read) -> np.ndarray:
    """For each number, all labels and the most correlated numbers among the columns around it."""
    varying, n_numbers = reader.varying, reader.n_numbers
    numbers, labels = varying[varying < n_numbers], varying[varying >= n_numbers]
    if len(numbers) <= _CANDIDATES:
        return np.tile(varying, (n_numbers, 1))
    values = np.nan_to_num(rows.values).astype(np.float32)
    values /= np.linalg.norm(values, axis=0) + 1e-30
    chosen = []
    for start in range(0, n_numbers, _BAND):
        first = np.clip(
            numbers.searchsorted(start) - _BAND // 2, 0, max(len(numbers) - 2 * _BAND, 0)
        )
        near = numbers[first : first + 2 * _BAND]
        strengths = np.abs(values[:, start : start + _BAND].T @ values[:, near]).round(4)
        chosen.append(near[np.argsort(-strengths, kind="stable")[:, :_CANDIDATES]])
    return np.hstack([np.vstack(chosen), np.tile(labels, (n_numbers, 1))])


def _reliances(
    precision: LowRank,
    predictors: np.ndarray,
    groups: dict[int, Boosted],
    curves: Sequence[Boosted],
) -> np.ndarray:
    """A number counts by its squared slope, and a label by the shifts that it makes."""
    out, n_numbers = np.zeros(predictors.shape), len(curves)
    for at, (own, curve) in enumerate(zip(predictors, curves, strict=True)):
        numbers = own[own < n_numbers]
        among = np.append(numbers, n_numbers + np.arange(len(groups)))
        squares = (precision.right[among] @ precision.left[at] / precision.diagonal[at]) ** 2
        parts = dict(zip(numbers.tolist(), squares, strict=False))
        for weight, boosted in zip(
            [*squares[len(numbers) :], 1], [*groups.values(), curve], strict=True
        ):
            for feature, variance in boosted.explained.items():
                parts[feature] = parts.get(feature, 0) + weight * variance
        out[at] = [parts.get(feature, 0) * (feature != at) for feature in own.tolist()]
    return np.minimum(out, 1)


def common_sizes(residuals: np.ndarray, share: float, count: int) -> np.ndarray:
    """The size that this share of each column's residuals reach, and at least this many."""
    known = (~np.isnan(residuals)).sum(axis=0)
    ranks = np.maximum(known - 1 - np.maximum(share * known, count), 0).astype(np.int64)
    return np.sort(residuals, axis=0)[ranks, np.arange(len(ranks))]

"""Predicts a number from a row's codes by a sum of lookup tables, each grown on what is left."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.growth import choose_splits, clipped_residuals, fill_table
from fastoutlier._kernels.auto.lookups import FOLDS, UNUSED, WHOLE, Lookups

DEPTH = 5
# In deviations of the residuals. One wrong cell must not move all rows that share its key.
_CLIP = 4.0
_LEAST_GAIN = 0.01
# On the common scale, nothing finer is worth predicting.
_PRECISE = 0.02


class Coded(NamedTuple):
    """Sampled rows as codes. A row's fold follows from its codes, so its copies share it."""

    codes: np.ndarray
    sizes: np.ndarray
    folds: np.ndarray
    held_out: np.ndarray  # the fold of one row among copies, and -1 for the others
    n_deciding: int  # how many of the first rows choose the splits


class Boosted(NamedTuple):
    splits: list[np.ndarray]
    tables: list[np.ndarray]
    residuals: np.ndarray  # of each row, under the fold that it had no say in
    explained: dict[int, float]  # the variance that each feature took off


def boost(
    rows: Coded,
    targets: np.ndarray,
    candidates: np.ndarray,
    rates: Sequence[float],
    openings: Sequence[tuple[int, ...]] = (),
    depth: int = DEPTH,
    fills: int = 1,
) -> Boosted:
    """Up to one table for each rate. `openings` are features to try together, as a first step."""
    left = np.repeat(targets.astype(np.float32)[:, None], FOLDS, axis=1)
    found = Boosted([], [], np.empty(len(left), np.float32), {})
    variance, limit = _clip(rows, left, np.inf, found.residuals)
    openers = np.array(sorted({feature for first in openings for feature in first}), np.int64)
    for rate in rates:
        if variance < _PRECISE**2:
            break
        tries = [_grow(rows, found.residuals, candidates, (), depth)]
        tries += [_grow(rows, found.residuals, openers, first, depth) for first in openings]
        splits, keys, n_keys, gains = max(tries, key=lambda grown: grown[3].sum())
        if gains.sum() < _LEAST_GAIN:
            break
        found.splits.append(splits)
        used = splits[splits[:, 0] != UNUSED, 0].tolist()
        for feature in used:  # a key is lost with any one of its features
            found.explained[feature] = found.explained.get(feature, 0) + variance * gains.sum()
        found.tables.append(table := np.zeros((n_keys, FOLDS), np.float32))
        for _ in range(fills):  # each fill clips harder, and so mends what wrong cells did
            table += fill_table(keys, n_keys, rows.held_out, limit, rate, left)
            variance, limit = _clip(rows, left, limit, found.residuals)
    clipped_residuals(left, rows.folds, np.inf, found.residuals)
    return found


def _clip(rows: Coded, left: np.ndarray, limit: float, out: np.ndarray) -> tuple[float, float]:
    """Set `out` to the clipped residuals. Returns their variance, and the next limit."""
    for _ in range(2):
        variance = clipped_residuals(left, rows.folds, limit, out)
        limit = _CLIP * max(math.sqrt(variance), _PRECISE)
    return variance, limit


def _grow(
    rows: Coded, residuals: np.ndarray, candidates: np.ndarray, first: tuple[int, ...], depth: int
) -> tuple[np.ndarray, np.ndarray, int, np.ndarray]:
    splits = np.full((DEPTH, 2), UNUSED, np.int32)
    splits[: len(first), 0] = first
    return splits, *choose_splits(
        rows.codes, rows.sizes, candidates, residuals, splits[:depth], len(first), rows.n_deciding
    )


def join(targets: Sequence[Boosted], sizes: np.ndarray) -> Lookups:
    splits = np.array([own for target in targets for own in target.splits], np.int32)
    splits = splits.reshape(-1, DEPTH, 2)
    tables = [table for target in targets for table in target.tables]
    return Lookups(
        np.cumsum([0, *(len(target.tables) for target in targets)]),
        splits,
        line_offsets(splits, sizes).astype(np.int64),
        np.concatenate([np.empty((0, FOLDS), np.float32), *tables]),
    )


def line_offsets(splits: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Where each table begins, in floats, which can't overflow."""
    features, cuts = splits.transpose(2, 0, 1)
    widths = np.where(features == UNUSED, 1.0, np.where(cuts == WHOLE, sizes[features], 2))
    return np.append(0, widths.prod(axis=1).cumsum())

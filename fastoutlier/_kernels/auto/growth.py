"""Grows one lookup table on the residuals of a sample. A residual of NaN belongs to a gap."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.auto.lookups import FOLDS, UNUSED, WHOLE, split_keys
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.simd import Array, lowered

# A feature of more codes than this has no order worth cutting.
_MOST_CUTS = 66
# The best features at the first split are the only ones tried at the later ones.
_FINALISTS = 6
# A split must gain this many residual variances, as the best of many would by chance.
_CHANCE = 8.0
# In which folds a row has a say, if it is held out of none, of the first, and so on.
_SAYS = 1 - np.eye(FOLDS + 1, FOLDS, -1, np.float32)


@helper
def _gain(count: Any, total: Any, squares: Any) -> float:
    """The squared error saved by predicting each row as `the others' total / count`."""
    share = np.float32(1) / max(count, np.float32(1))
    rest = ((count - np.float32(2)) * total * total + squares) * share
    return (np.float32(2) * (total * total - squares) - rest) * share


def _make_add_line(width: int, sign: Callable[..., Any]) -> Any:
    """`add(out, at, lines, i)` adds `lines[i]` to `out[at]`, or takes it off, as one vector."""

    def body(builder: Any, out: Array, at: Any, lines: Array, i: Any) -> None:
        out.store([at, 0], sign(builder, out.load([at, 0], width), lines.load([i, 0], width)))

    return lowered(types.void)(body)


_add_sums = _make_add_line(4, ir.IRBuilder.fadd)
_add_folds = _make_add_line(FOLDS, ir.IRBuilder.fadd)
_subtract_folds = _make_add_line(FOLDS, ir.IRBuilder.fsub)


@helper
def _best_cut(
    sums: np.ndarray, n_keys: int, size: int, variance: float, gains: np.ndarray
) -> tuple[float, int]:
    """The greatest gain from splitting a tallied feature, and its cut. Clears the tally."""
    best, cut, shared, n_cuts = 0.0, WHOLE, 0, (size - 1) * (size <= _MOST_CUTS)
    for code in range(n_cuts):
        gains[code] = 0
    for key in range(n_keys):
        first, zero = key * size, np.float32(0)
        count, total, squares = zero, zero, zero
        for at in range(first, first + size):
            best += _gain(sums[at, 0], sums[at, 1], sums[at, 2])
            shared += sums[at, 0] > 1
            count, total, squares = count + sums[at, 0], total + sums[at, 1], squares + sums[at, 2]
            sums[at, 0], sums[at, 1], sums[at, 2] = count, total, squares
        for code in range(n_cuts):
            n, t, s = sums[first + code, 0], sums[first + code, 1], sums[first + code, 2]
            gains[code] += _gain(n, t, s) + _gain(count - n, total - t, squares - s)
        for at in range(first, first + size):
            sums[at, 0] = sums[at, 1] = sums[at, 2] = 0
    best -= 2 * math.sqrt(shared) * variance  # the gain of many keys varies more by chance
    for code in range(n_cuts):
        if gains[code] > best:
            best, cut = gains[code], code
    return best, cut


@kernel
def choose_splits(
    codes: np.ndarray,
    sizes: np.ndarray,
    candidates: np.ndarray,
    residuals: np.ndarray,
    splits: np.ndarray,
    given: int,
    n: int,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Add the most gainful splits to the `given` ones. Returns the keys, their number, and gains.

    The first n rows decide. The gains are those of each split, as shares of the squared residuals.
    """
    largest = 1
    rows, keys = np.zeros((n, 4), np.float32), np.zeros(len(residuals), np.int32)
    count, squares = 0, 1e-30
    for i in range(n):
        if not math.isnan(residuals[i]):
            rows[i, 0], rows[i, 1], rows[i, 2] = 1, residuals[i], residuals[i] ** 2
            count, squares = count + 1, squares + rows[i, 2]
    for feature in candidates:
        largest = max(largest, sizes[feature])
    most_keys, variance = max(2 * n, 1024, largest), squares / max(count, 1)
    sums, by_cut = np.zeros((most_keys, 4), np.float32), np.empty(_MOST_CUTS, np.float32)
    merits, gains = np.zeros(len(candidates)), np.zeros(len(splits))
    n_keys, gained, bar = 1, 0.0, -np.inf
    for depth in range(len(splits)):
        best, chosen, cut = gained + _CHANCE * variance, UNUSED, WHOLE
        if depth < given:
            best, chosen = gained, splits[depth, 0]
        for at in range(len(candidates) * (depth >= given)):
            feature = candidates[at]
            if merits[at] >= bar and n_keys * sizes[feature] <= most_keys:
                for i in range(n):
                    _add_sums(sums, keys[i] * sizes[feature] + codes[feature, i], rows, i)
                gain, own_cut = _best_cut(sums, n_keys, sizes[feature], variance, by_cut)
                merits[at] = gain if depth == given else merits[at]
                if gain > best:
                    best, chosen, cut = gain, feature, own_cut
        if chosen == UNUSED:
            break
        for _ in range(_FINALISTS * (depth == given)):
            below, bar = (bar if bar > -np.inf else np.inf), -1e300
            for merit in merits:
                bar = max(bar, merit) if merit < below else bar
        split_keys(keys, codes, chosen, cut, sizes[chosen])
        n_keys *= sizes[chosen] if cut == WHOLE else 2
        splits[depth, 0], splits[depth, 1] = chosen, cut
        gains[depth], gained = (best - gained) / squares, best
    return keys, n_keys, gains


@kernel
def clipped_residuals(left: np.ndarray, folds: np.ndarray, limit: float, out: np.ndarray) -> float:
    """Set `out` to what each row's own fold has `left`, clipped. Returns its mean square."""
    count, squares = 0, 0.0
    for i in range(len(out)):
        out[i] = residual = left[i, folds[i]]
        if not math.isnan(residual):
            out[i] = min(max(residual, -limit), limit)
            count, squares = count + 1, squares + out[i] ** 2
    return squares / max(count, 1)


@kernel
def fill_table(
    keys: np.ndarray, n_keys: int, held_out: np.ndarray, limit: float, rate: float, left: np.ndarray
) -> np.ndarray:
    """A table of the keys' shrunk means of `left` (rows, FOLDS), which it then takes off `left`.

    A row has no say in the fold that holds it out.
    """
    table, counts = np.zeros((n_keys, FOLDS), np.float32), np.ones((n_keys, FOLDS), np.float32)
    clipped, bound = np.empty_like(left), np.float32(limit)
    flat, flat_left = clipped.ravel(), left.ravel()
    for at in range(len(flat)):
        flat[at] = min(max(flat_left[at], -bound), bound)
    for i in range(len(keys)):
        if held_out[i] >= 0:
            clipped[i, held_out[i]] = 0
    for i in range(len(keys)):
        if not math.isnan(left[i, 0]):
            _add_folds(table, keys[i], clipped, i)
            _add_folds(counts, keys[i], _SAYS, held_out[i] + 1)
    for key in range(n_keys):
        for fold in range(FOLDS):
            table[key, fold] *= rate / counts[key, fold]
    for i in range(len(keys)):
        _subtract_folds(left, i, table, keys[i])
    return table

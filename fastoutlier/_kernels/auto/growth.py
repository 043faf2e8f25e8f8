"""Grows one lookup table on the residuals of a sample. A residual of NaN belongs to a gap."""

import math

import numpy as np

from fastoutlier._kernels.auto.lookups import FOLDS, UNUSED, WHOLE, split_keys
from fastoutlier._kernels.jit import helper, kernel

# A feature of more codes than this has no order worth cutting.
_MOST_CUTS = 66
# The best features at the first split are the only ones tried at the later ones.
_FINALISTS = 6
# A split must gain this many residual variances, as the best of many would by chance.
_CHANCE = 8.0


@helper
def _gain(count: float, total: float, squares: float) -> float:
    """The squared error saved by predicting each row as `the others' total / count`."""
    share = np.float32(1) / max(count, np.float32(1))
    rest = ((count - np.float32(2)) * total * total + squares) * share
    return (np.float32(2) * (total * total - squares) - rest) * share


@helper
def _tally(
    sums: np.ndarray, keys: np.ndarray, codes: np.ndarray, feature: int, size: int, rows: np.ndarray
) -> None:
    for i in range(len(keys)):
        at = np.uint32(keys[i] * size + codes[feature, i])
        count, total, square, spare = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        sums[at, 0] += count
        sums[at, 1] += total
        sums[at, 2] += square
        sums[at, 3] += spare  # four lanes make one vector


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
) -> tuple[np.ndarray, int, np.ndarray]:
    """Add the most gainful splits to the `given` ones. Returns the keys, their number, and gains.

    The gains are those of each split, as shares of the squared residuals.
    """
    n, largest = len(residuals), 1
    rows, keys = np.zeros((n, 4), np.float32), np.zeros(n, np.int32)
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
                _tally(sums, keys, codes, feature, sizes[feature], rows)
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
    """Set `out` to what each row's own fold has `left`, within the limit. Returns its mean square."""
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
    bound = np.float32(limit)
    for i in range(len(keys)):
        if not math.isnan(left[i, 0]):
            key = np.uint32(keys[i])
            for fold in range(FOLDS):
                weight = np.float32(fold != held_out[i])
                table[key, fold] += weight * min(max(left[i, fold], -bound), bound)
                counts[key, fold] += weight
    for key in range(n_keys):
        for fold in range(FOLDS):
            table[key, fold] *= rate / counts[key, fold]
    for i in range(len(keys)):
        for fold in range(FOLDS):
            left[i, fold] -= table[np.uint32(keys[i]), fold]
    return table

"""Sums of small lookup tables, each keyed by a few of a row's codes.

Codes are `(features, rows)`. A split is `(feature, cut)`: it tells the codes over the cut from the
rest, or all codes apart if the cut is WHOLE. A table has a line for each key, and in it an entry
for each fold, which was learnt without that fold's rows.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

FOLDS = 8
WHOLE = UNUSED = -1
LEVELS = 48


class Lookups(NamedTuple):
    """The tables of several targets, end to end."""

    starts: np.ndarray  # (targets + 1,): each target's first table
    splits: np.ndarray  # (tables, depth, 2)
    offsets: np.ndarray  # (tables + 1,): each table's first line
    lines: np.ndarray  # (lines, FOLDS)


@helper
def level_of(value: float) -> int:
    """The code of an expected value, on the common scale."""
    return int(min(max(value * 8 + (LEVELS / 2 + 0.4999), 0), LEVELS - 1))


@helper
def split_keys(keys: np.ndarray, codes: np.ndarray, feature: int, cut: int, size: int) -> None:
    """Refine the keys by one split of a feature with `size` codes."""
    if cut == WHOLE:
        for i in range(len(keys)):
            keys[i] = keys[i] * np.int32(size) + codes[feature, i]
    else:
        for i in range(len(keys)):
            keys[i] = keys[i] * np.int32(2) + (codes[feature, i] > np.int32(cut))


@kernel
def set_levels(codes: np.ndarray, expected: np.ndarray) -> None:
    """The last feature belongs to one target at a time, and holds its expected level."""
    for i in range(len(expected)):
        codes[-1, i] = level_of(expected[i])


@kernel
def look_up(
    lookups: Lookups, codes: np.ndarray, sizes: np.ndarray, folds: np.ndarray, expected: np.ndarray
) -> np.ndarray:
    """The sum of each target's tables, `(rows, targets)`. `expected` gives the levels, if any."""
    starts, splits, offsets, lines = lookups
    n, last = len(folds), len(codes) - 1
    out, keys = np.empty((n, len(starts) - 1)), np.empty(n, np.int32)
    totals = np.empty(n, np.float32)
    for target in range(out.shape[1]):
        for i in range(n):
            totals[i] = 0
        for i in range(len(expected) * (starts[target] < starts[target + 1])):
            codes[last, i] = level_of(expected[i, target])
        for table in range(starts[target], starts[target + 1]):
            for i in range(n):
                keys[i] = 0
            for depth in range(splits.shape[1]):
                feature, cut = splits[table, depth, 0], splits[table, depth, 1]
                if feature != UNUSED:
                    split_keys(keys, codes, feature, cut, sizes[feature])
            first = np.uint64(offsets[table])
            for i in range(n):
                totals[i] += lines[first + np.uint32(keys[i]), np.uint32(folds[i])]
        for i in range(n):
            out[i, target] = totals[i]
    return out


@kernel
def hash_codes(codes: np.ndarray, features: np.ndarray) -> np.ndarray:
    """A hash of each row's codes for those features."""
    hashes = np.zeros(codes.shape[1], np.uint64)
    for feature in features:
        for i in range(len(hashes)):
            mixed = (hashes[i] + np.uint64(codes[feature, i])) * np.uint64(0x9E3779B97F4A7C15)
            hashes[i] = mixed ^ (mixed >> np.uint64(29))
    return hashes


@kernel
def add_doubts(
    variances: np.ndarray,
    codes: np.ndarray,
    firsts: np.ndarray,
    novelties: np.ndarray,
    predictors: np.ndarray,
    reliances: np.ndarray,
) -> None:
    """Add to each cell what its predictors would have explained, as far as their codes are new.

    Feature f's `novelties` begin at `firsts[f]`. The last two arrays are `(targets, candidates)`.
    """
    new = np.empty(len(codes) - 1)
    for i in range(len(variances)):
        total = 0.0
        for feature in range(len(new)):
            new[feature] = novelties[firsts[feature] + codes[feature, i]]
            total += new[feature]
        for target in range(len(predictors) * (total > 0)):
            doubt = 0.0
            for at in range(predictors.shape[1]):
                doubt += new[predictors[target, at]] * reliances[target, at]
            variances[i, target] += doubt

"""Finds copies among rows by their bytes, with no tree."""

import numpy as np

from fastoutlier._kernels.search.hashing import hash_rows
from fastoutlier._parallel import SERIAL, Workers

CHUNK_VALUES = 1 << 19


def as_keys(rows: np.ndarray) -> np.ndarray:
    """Contiguous rows as single values, which sort by their bytes."""
    return rows.view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]


def first_copies(rows: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
    """For each contiguous row, the first one with the same bytes. They must fill 32-bit words."""
    words, hashes = rows.view(np.uint32), np.empty(len(rows), np.uint64)
    factors = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64)
    size = 1 + CHUNK_VALUES // words.shape[1]
    workers.over_ranges(lambda a, b: hash_rows(words[a:b], factors, hashes[a:b]), len(rows), size)
    firsts = first_equal(hashes)
    later = np.flatnonzero(firsts != np.arange(len(rows)))

    def are_copies(start: int, stop: int) -> bool:
        return np.array_equal(words[later[start:stop]], words[firsts[later[start:stop]]])

    if all(workers.over_ranges(are_copies, len(later), size)):
        return firsts
    return first_equal(as_keys(rows))  # slow, but two hashes have collided


def first_equal(keys: np.ndarray) -> np.ndarray:
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[inverse]

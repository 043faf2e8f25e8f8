"""Sets of small integers, held as runs of uint64 words inside larger arrays.

Each function takes the number of words. Where that is a constant, its loop compiles away.
"""

from typing import Any

import numba
import numpy as np
from numba import types

from fastoutlier._kernels.bits import leading_zeros, lowest_bit, popcount
from fastoutlier._kernels.jit import compiled, helper
from fastoutlier._kernels.simd import Array, lowered

Bitset = Any
NO_BITS = np.uint64(0)
ONE_BIT = np.uint64(1)


@lowered(lambda array, offset: types.CPointer(array.dtype)(array, offset))
def _pointer_into(builder: Any, array: Array, offset: Any) -> Any:
    return builder.gep(array.data, [offset])


@compiled(inline="always")
def _slice_from(array: np.ndarray, offset: int) -> Bitset:
    return array[offset:]


# The set that starts at an offset. Slices cost more than the set operations themselves, so only
# runs with bounds checking use them.
bitset_at: Any = _slice_from if numba.config.BOUNDSCHECK else _pointer_into


@helper
def words_for(n_bits: int) -> int:
    return (n_bits + 63) >> 6


@helper
def add(bitset: Bitset, member: int) -> None:
    bitset[member >> 6] |= ONE_BIT << np.uint64(member & 63)


@helper
def discard(bitset: Bitset, member: int) -> None:
    bitset[member >> 6] &= ~(ONE_BIT << np.uint64(member & 63))


@helper
def clear(bitset: Bitset, words: int) -> None:
    for word in range(words):
        bitset[word] = NO_BITS


@helper
def fill(bitset: Bitset, words: int, size: int) -> None:
    """Make the set 0, 1, ..., size - 1."""
    for word in range(words):
        n_bits = max(size - 64 * word, 0)
        bitset[word] = ~NO_BITS if n_bits >= 64 else (ONE_BIT << np.uint64(n_bits)) - ONE_BIT


@helper
def lowest_member(bitset: Bitset, words: int) -> int:
    """The least member, or -1 if the set is empty."""
    for word in range(words):
        if bitset[word]:
            return 64 * word + lowest_bit(bitset[word])
    return -1


@helper
def highest_member(bitset: Bitset, words: int) -> int:
    """The greatest member, or -1 if the set is empty."""
    for word in range(words - 1, -1, -1):
        if bitset[word]:
            return 64 * word + 63 - leading_zeros(bitset[word])
    return -1


@helper
def intersect(out: Bitset, first: Bitset, second: Bitset, words: int) -> int:
    """Write the intersection to `out`, and return its size."""
    size = 0
    for word in range(words):
        shared = first[word] & second[word]
        out[word] = shared
        size += popcount(shared)
    return size


@helper
def subtract(out: Bitset, first: Bitset, second: Bitset, words: int) -> None:
    for word in range(words):
        out[word] = first[word] & ~second[word]


@helper
def count_shared(first: Bitset, second: Bitset, words: int) -> int:
    size = 0
    for word in range(words):
        size += popcount(first[word] & second[word])
    return size

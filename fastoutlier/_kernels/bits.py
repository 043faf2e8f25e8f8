"""Bit operations on integers, which are widened to 64 bits."""

from typing import Any

from numba import types

from fastoutlier._kernels.jit import cgutils
from fastoutlier._kernels.simd import INT64, lowered


@lowered(types.int64)
def popcount(builder: Any, word: Any) -> Any:
    """The number of set bits."""
    return builder.ctpop(word)


@lowered(types.int64)
def lowest_bit(builder: Any, word: Any) -> Any:
    """The position of the lowest set bit, or 64 if there is none."""
    return builder.cttz(word, cgutils.false_bit)


@lowered(types.int64)
def leading_zeros(builder: Any, word: Any) -> Any:
    return builder.ctlz(word, cgutils.false_bit)


@lowered(types.int64)
def unsigned(builder: Any, index: Any) -> Any:
    """An index that is never negative, as int64. Numba then skips wrapping it round."""
    return builder.and_(index, INT64(2**63 - 1))

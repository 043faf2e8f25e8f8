"""Bit operations on integers of any width."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.jit import cgutils


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """The number of set bits."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.ctpop(args[0]), word, types.int64)

    return types.int64(word), generate


@intrinsic
def lowest_bit(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit, or the word's width if there is none."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, builder.cttz(args[0], cgutils.false_bit), word, types.int64)

    return types.int64(word), generate


@intrinsic
def unsigned(typing_context: Any, index: Any) -> Any:
    """An index that is never negative, as int64. Numba then skips wrapping it round."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = context.cast(builder, args[0], index, types.int64)
        return builder.and_(value, value.type(2**63 - 1))

    return types.int64(index), generate

"""A branch-free list of the smallest values offered so far, one per query.

A key is a value's float64 bits with an id in place of the low 32, so one min or max moves both.
That rounds the value down, by a millionth at most. Lists are `(queries, depth, WIDTH)` arrays
that start as infinity. The i-th smallest key sits at `[i % depth, i // depth]`, so that making
room moves whole vectors and needs a single shuffle.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper
from fastoutlier._kernels.simd import (
    INT64,
    Array,
    accumulate,
    bit_mask,
    broadcast,
    call,
    less,
    lowered,
    maximum,
    shuffle,
)

WIDTH = 4
_USUAL_DEPTH = 6
ID_BITS = 0xFFFFFFFF
_DOUBLE = ir.DoubleType()


@lowered(lambda lists, query, value, identity: types.void(lists, query, types.float64, identity))
def offer(builder: Any, lists: Array, query: Any, value: Any, identity: Any) -> None:
    """Insert a finite, non-negative value with its id; the largest key falls off the end."""
    # Zero would make a subnormal key, which a processor set to flush them would erase.
    bits = builder.bitcast(builder.fadd(value, _DOUBLE(1e-300)), INT64)
    bits = builder.or_(builder.and_(bits, INT64(~ID_BITS)), identity)
    key = broadcast(builder, builder.bitcast(bits, _DOUBLE), WIDTH)

    def step(level: Any, carried: list[Any]) -> list[Any]:
        keys = lists.load([query, level, 0], WIDTH)
        # A plain select would become a masked store, which is slow on AMD.
        incoming = maximum(builder, carried[0], key)
        moved = call(builder, "minnum", keys, incoming, flags=("nnan", "nsz"))
        lists.store([query, level, 0], moved)
        return [keys]

    def insert(depth: Any) -> None:
        last = lists.load([query, builder.sub(depth, INT64(1)), 0], WIDTH)
        zeros = ir.Constant(last.type, None)
        accumulate(
            builder, depth, [shuffle(builder, last, zeros, [WIDTH, *range(WIDTH - 1)])], step
        )

    # The default k gets a loop of constant length, which LLVM unrolls.
    usual = INT64(_USUAL_DEPTH)
    with builder.if_else(builder.icmp_signed("==", lists.shape[1], usual)) as (then, otherwise):
        with then:
            insert(usual)
        with otherwise:
            insert(lists.shape[1])


@helper
def key_id(key: float) -> np.int64:
    return np.float64(key).view(np.int64) & ID_BITS


@helper
def key_value(key: float) -> float:
    return np.int64(np.float64(key).view(np.int64) & ~ID_BITS).view(np.float64)


@helper
def place(lists: np.ndarray, rank: int) -> tuple[int, int]:
    """Where the `rank`-th smallest key sits, counting from 1."""
    return unsigned((rank - 1) % lists.shape[1]), unsigned((rank - 1) // lists.shape[1])


@helper
def admission_bound(lists: np.ndarray, query: int, at: tuple[int, int], margin: float) -> float:
    """The value under which an offer still matters: `margin` times the key `at` a place.

    It never rises, and nothing offered under it has fallen off the list.
    """
    last = key_value(lists[query, unsigned(lists.shape[1] - 1), WIDTH - 1])
    return min(lists[query, at[0], at[1]] * margin, last)


@lowered(types.int64)
def is_listed(builder: Any, lists: Array, query: Any, identity: Any) -> Any:
    """Whether a list holds this id. It is not 0 if so."""

    def step(level: Any, found: list[Any]) -> list[Any]:
        keys = lists.load([query, level, 0], WIDTH)
        ids = builder.bitcast(keys, ir.VectorType(INT64, WIDTH))
        ids = builder.and_(ids, broadcast(builder, INT64(ID_BITS), WIDTH))
        is_same = builder.icmp_signed("==", ids, broadcast(builder, identity, WIDTH))
        is_real = less(builder, keys, broadcast(builder, _DOUBLE(np.inf), WIDTH))
        return [builder.or_(found[0], bit_mask(builder, builder.and_(is_same, is_real)))]

    return accumulate(builder, lists.shape[1], [INT64(0)], step)[0]

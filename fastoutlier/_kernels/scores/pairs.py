"""Vector code for the pairs within a list. `table` is (columns, points): each lane is one point.

Whole vectors are read and written, so every line needs PAIR_LANES spare places.
"""

from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types

from fastoutlier._kernels.jit import cgutils
from fastoutlier._kernels.search.distance import per_metric
from fastoutlier._kernels.search.tile import COMBINES, Combine
from fastoutlier._kernels.simd import (
    INT32,
    INT64,
    Array,
    accumulate,
    broadcast,
    call,
    fold_lanes,
    lowered,
    minimum,
    pieces,
)

PAIR_LANES = 16
_CARRIED = 4  # lanes of a running result, which leaves the registers to the columns


def _filled(value: float, width: int = PAIR_LANES) -> Any:
    return ir.Constant(ir.VectorType(ir.DoubleType(), width), [value] * width)


def _over_pairs(
    builder: Any, combine: Combine, table: Array, own: Any, count: Any, results: Any, use: Any
) -> list[Any]:
    """Fold point `own` with each of the first `count`, and merge what `use` makes of the totals.

    `results` is the merging function, its neutral value and their number.
    """
    merge, neutral, n_results = results
    lanes = ir.Constant(ir.VectorType(INT32, PAIR_LANES), list(range(PAIR_LANES)))

    def block(index: Any, carried: list[Any]) -> list[Any]:
        at = builder.mul(index, INT64(PAIR_LANES))

        def step(column: Any, totals: list[Any]) -> list[Any]:
            value = broadcast(builder, table.load([column, own]), PAIR_LANES)
            return [combine(builder, totals[0], value, table.load([column, at], PAIR_LANES))]

        terms = use(at, *accumulate(builder, table.shape[0], [_filled(0.0)], step))
        left = broadcast(builder, builder.trunc(builder.sub(count, at), INT32), PAIR_LANES)
        in_use = builder.icmp_signed("<", lanes, left)
        terms = [
            pieces(builder, builder.select(in_use, t, _filled(neutral)), _CARRIED) for t in terms
        ]
        merged = partial(reduce, partial(merge, builder))
        return [merged([*term, old]) for term, old in zip(terms, carried, strict=True)]

    blocks = builder.udiv(builder.add(count, INT64(PAIR_LANES - 1)), INT64(PAIR_LANES))
    totals = accumulate(builder, blocks, [_filled(neutral, _CARRIED)] * n_results, block)
    return [builder.extract_element(fold_lanes(builder, merge, t), INT32(0)) for t in totals]


@lowered(types.float64)
def shorten_links(
    builder: Any, metric: Any, table: Array, own: Any, count: Any, links: Array
) -> Any:
    """Lower `count` links to their points' tile values from `own`. Returns the shortest."""

    def shorten(at: Any, values: Any) -> list[Any]:
        links.store([at], shorter := minimum(builder, values, links.load([at], PAIR_LANES)))
        return [shorter]

    def measure(combine: Combine) -> Any:
        results = minimum, float("inf"), 1
        (least,) = _over_pairs(builder, combine, table, own, count, results, shorten)
        return builder.bitcast(least, INT64)

    return builder.bitcast(per_metric(builder, metric, measure, COMBINES), ir.DoubleType())


@lowered(types.UniTuple(types.float64, 3))
def angle_moments(
    builder: Any, directions: Array, own: Any, nearness: Array, rows: Array, origin: Any
) -> Any:
    """The sums of 1, of cos * w - origin and of its square, over the points before `own`.

    A pair's w is the product of its nearnesses. Its weight is w times the other point's rows.
    """

    def moments(at: Any, cosines: Any) -> list[Any]:
        own_nearness = broadcast(builder, nearness.load([own]), PAIR_LANES)
        w = builder.fmul(own_nearness, nearness.load([at], PAIR_LANES))
        weight = builder.fmul(w, rows.load([at], PAIR_LANES))
        shift = builder.fsub(builder.fmul(cosines, w), broadcast(builder, origin, PAIR_LANES))
        weighted = builder.fmul(weight, shift)
        return [weight, weighted, builder.fmul(weighted, shift)]

    def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
        return call(builder, "fmuladd", a, b, total)

    results = ir.IRBuilder.fadd, 0.0, 3
    sums = _over_pairs(builder, add_product, directions, own, own, results, moments)
    return cgutils.pack_array(builder, sums)

"""Finds the nearest histograms by KL divergence: integer tiles filter, float64 decides.

Let p and l be a row's shares and logarithms, less their means over the library, m and u. Then

    KL(q || r)          = (m + p_q) . l_q  -  m . l_r        -  p_q . l_r
    both ways, halved   = p_q . l_q / 2    +  p_r . l_r / 2  -  (p_q . l_r + l_q . p_r) / 2

Either is a constant of the query, plus a constant of the row, minus a dot product. Each vector of
that product is scaled to norm _RADIUS and rounded to 16-bit integers. Rounding n columns moves it
by sqrt(n) / 2 at most, which bounds the product's error.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.flows.divergence import Distributions, Nearest, divergence, keep_if_nearer
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.grid_tile import add_products
from fastoutlier._kernels.search.tile import LANES, ROWS, below, tile_totals
from fastoutlier._kernels.simd import INT64, Array, accumulate, any_less, broadcast, call, lowered

STRIP = 64  # queries, one bit of a word each
_RADIUS = 32_000.0
_SINGLE_SLACK = 1e-6  # relative; covers the few float32 operations after the tile
_DOUBLE_SLACK = 1e-12  # per bin; covers float64 rounding at logarithms down to -745
_SMALLEST_NORM = 1e-10  # keeps the product of two scales a normal float32


class Centre(NamedTuple):
    """The library's mean row, and a weight per bin that gives p and l like magnitudes."""

    shares: np.ndarray
    logs: np.ndarray
    weights: np.ndarray


class Packed(NamedTuple):
    """The library in blocks of LANES rows. Each int32 packs two columns."""

    blocks: np.ndarray  # (blocks, pairs, LANES)
    factors: np.ndarray  # float32, by which a row's product enters the divergence
    constants: np.ndarray  # float32, rounded down; infinite for padding
    order: np.ndarray  # in which to visit the blocks


@helper
def _expand(
    rows: Distributions, row: int, centre: Centre, is_query: bool, symmetric: bool, out: np.ndarray
) -> float:
    """Write the row's side of the dot product, and return its constant."""
    n_bins = len(centre.shares)
    constant = 0.0
    for b in range(n_bins):
        share, log = rows.shares[row, b] - centre.shares[b], rows.logs[row, b] - centre.logs[b]
        weighted_share, weighted_log = share / centre.weights[b], log * centre.weights[b]
        out[b] = weighted_share if is_query else weighted_log
        if symmetric:
            out[n_bins + b] = weighted_log if is_query else weighted_share
            constant += 0.5 * share * log
        else:
            constant += (rows.shares[row, b] if is_query else -centre.shares[b]) * log
    return constant


@helper
def _round_to_pairs(vector: np.ndarray, pairs: np.ndarray) -> float:
    """Round the vector to integers, two to an int32. Returns what one integer step is worth."""
    squares = 0.0
    for value in vector:
        squares += value * value
    scale = max(np.sqrt(squares), _SMALLEST_NORM) / _RADIUS
    inverse = 1.0 / scale
    for pair in range(len(pairs)):
        low = np.int64(np.rint(vector[2 * pair] * inverse))
        high = np.int64(np.rint(vector[2 * pair + 1] * inverse))
        pairs[pair] = (high << 16) | (low & 0xFFFF)
    return scale


@kernel
def pack_rows(
    library: Distributions, centre: Centre, symmetric: bool, packed: Packed, first: int, last: int
) -> None:
    vector = np.zeros(2 * packed.blocks.shape[1])
    for row in range(first, last):
        constant = _expand(library, row, centre, False, symmetric, vector)
        scale = _round_to_pairs(vector, packed.blocks[row // LANES, :, row % LANES])
        packed.factors[row] = -0.5 * scale if symmetric else -scale
        packed.constants[row] = constant - _SINGLE_SLACK * abs(constant)


@lowered(types.int64)
def _filter_block(
    builder: Any, pairs: Array, limits: Array, n_tiles: Any, packed: Any, block: Any, least: Array
) -> Any:
    """Write each query's least possible divergences from a block, less the query's constant.

    A query's `limits` are its scale, that times the product's greatest error, and its bound.
    Returns the mask of the queries with a value under their bound.
    """
    first = builder.mul(block, INT64(LANES))

    def step(tile: Any, carried: list[Any]) -> list[Any]:
        (hits,) = carried
        rows = [builder.add(builder.mul(tile, INT64(ROWS)), INT64(r)) for r in range(ROWS)]
        totals = tile_totals(builder, add_products, pairs, rows, packed.blocks, block)
        for row, total in zip(rows, totals, strict=True):
            scale, error = (broadcast(builder, limits.load([row, i]), LANES) for i in (0, 1))
            most = call(builder, "fmuladd", builder.sitofp(total, scale.type), scale, error)
            factors, constants = (
                a.load([first], LANES) for a in (packed.factors, packed.constants)
            )
            values = call(builder, "fmuladd", most, factors, constants)
            least.store([row, 0], values)
            hit = any_less(builder, values, limits.load([row, 2]))
            hits = builder.or_(hits, builder.shl(hit, row))
        return [hits]

    return accumulate(builder, n_tiles, [INT64(0)], step)[0]


@helper
def _limit(nearest: Nearest, query: int, constant: float, slack: float) -> float:
    """The filter value under which a row might enter the query's heap."""
    bound = nearest.divergences[query, 0] - constant
    return bound + _SINGLE_SLACK * abs(bound) + slack


@kernel
def scan_strip(
    queries: Distributions,
    library: Distributions,
    centre: Centre,
    packed: Packed,
    symmetric: bool,
    nearest: Nearest,
    top: int,
    bottom: int,
) -> None:
    """Fill the heaps of up to STRIP queries, from `top` to `bottom`."""
    height, n_pairs = bottom - top, packed.blocks.shape[1]
    moved = 0.5 * np.sqrt(2.0 * n_pairs)
    error = moved * (2 * _RADIUS + moved) + _SINGLE_SLACK * (_RADIUS + moved) ** 2
    slack = _DOUBLE_SLACK * (len(centre.shares) + 8)
    pairs = np.zeros((STRIP, n_pairs), np.int32)
    limits = np.zeros((STRIP, 3), np.float32)
    constants = np.empty(STRIP)
    vector = np.zeros(2 * n_pairs)
    for at in range(height):
        constants[at] = _expand(queries, top + at, centre, True, symmetric, vector)
        scale = _round_to_pairs(vector, pairs[at])
        limits[at, 0], limits[at, 1], limits[at, 2] = (
            scale,
            scale * error,
            _limit(nearest, top + at, constants[at], slack),
        )

    least = np.empty((STRIP, LANES), np.float32)
    for block in packed.order:
        hits = _filter_block(pairs, limits, (height + ROWS - 1) // ROWS, packed, block, least)
        while hits:
            at = lowest_bit(hits)
            hits &= hits - 1
            mask = below(least, at, limits[at, 2]) if at < height else 0
            while mask:
                lane = lowest_bit(mask)
                mask &= mask - 1
                if least[at, lane] < limits[at, 2]:
                    row = block * LANES + lane
                    value = divergence(queries, top + at, library, row, symmetric)
                    keep_if_nearer(nearest, top + at, value, row)
                    limits[at, 2] = _limit(nearest, top + at, constants[at], slack)

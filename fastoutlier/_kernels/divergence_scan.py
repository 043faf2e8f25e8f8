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
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fastoutlier._kernels.bits import lowest_bit
from fastoutlier._kernels.divergence import Distributions, Nearest, divergence, keep_if_nearer
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.scan import _product_tile
from fastoutlier._kernels.simd import Array, bit_mask, broadcast, less, lowering
from fastoutlier._kernels.tile import LANES, ROWS

STRIP = 128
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
    scales: np.ndarray  # float32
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
        packed.scales[row] = 0.5 * scale if symmetric else scale
        packed.constants[row] = constant - _SINGLE_SLACK * abs(constant)


@intrinsic
def _candidates(
    typing: Any, products: Any, at: Any, limits: Any, scales: Any, constants: Any, first: Any
) -> Any:
    """Mask of the lanes whose least possible divergence is under the query's bound.

    `limits[at]` is the product's greatest error, the query's scale, and its bound.
    """

    def body(
        builder: Any,
        products: Array,
        at: Any,
        limits: Array,
        scales: Array,
        constants: Array,
        first: Any,
    ) -> Any:
        error, scale, bound = (broadcast(builder, limits.load([at, i]), LANES) for i in range(3))
        product = builder.sitofp(
            products.load([at, 0], LANES), ir.VectorType(limits.element, LANES)
        )
        product = builder.fmul(builder.fadd(product, error), scale)
        product = builder.fmul(product, scales.load([first], LANES))
        least = builder.fsub(constants.load([first], LANES), product)
        return bit_mask(builder, less(builder, least, bound))

    return types.int64(products, at, limits, scales, constants, first), lowering(body)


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
    limits = np.empty((STRIP, 3), np.float32)
    constants = np.empty(STRIP)
    vector = np.zeros(2 * n_pairs)
    for at in range(height):
        constants[at] = _expand(queries, top + at, centre, True, symmetric, vector)
        limits[at, 0] = error
        limits[at, 1] = _round_to_pairs(vector, pairs[at])
        limits[at, 2] = np.inf

    strip = np.arange(STRIP)
    products = np.empty((STRIP, LANES), np.int32)
    hit, masks = np.empty(STRIP + 1, np.int64), np.empty(STRIP + 1, np.int64)
    for block in packed.order:
        first, hits = block * LANES, 0
        for at in range(0, height, ROWS):
            _product_tile(pairs, strip, at, packed.blocks, block, products)
        for at in range(height):
            mask = _candidates(products, at, limits, packed.scales, packed.constants, first)
            hit[hits], masks[hits] = at, mask
            hits += mask != 0
        for h in range(hits):
            at, mask = hit[h], masks[h]
            while mask:
                row = first + lowest_bit(mask)
                mask &= mask - 1
                value = divergence(queries, top + at, library, row, symmetric)
                keep_if_nearer(nearest, top + at, value, row)
            bound = nearest.divergences[top + at, 0] - constants[at]
            limits[at, 2] = bound + _SINGLE_SLACK * abs(bound) + slack

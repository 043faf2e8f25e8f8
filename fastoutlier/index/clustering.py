"""Groups rows into cells, by k-means on their byte codes."""

import numpy as np

from fastoutlier._kernels.search.code_cells import add_codes, centre_values, lowest_columns
from fastoutlier._kernels.search.codes import CHUNK, Codes, fill_blocks, fill_codes, new_codes
from fastoutlier._kernels.search.tile import LANES, aligned_zeros
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.space.sampling import spaced

# At this many cells a root of the rows, finding a row's cells costs less than meeting them.
_CELLS_PER_ROOT, _LEAST_CELL_ROWS, MOST_CELLS = 5, 80, 2**15 - 1
_ROUNDS, _SAMPLE_PER_CELL = 3, 16
_TABLE_VALUES = 1 << 18


def with_blocks(codes: Codes, workers: Workers) -> Codes:
    """The codes, laid out so that they can be met."""
    (n, groups), kind = codes.rows.shape, codes.offsets.dtype
    n_blocks, chunks = n // LANES, codes.coordinates // CHUNK
    codes = codes._replace(
        blocks=aligned_zeros((n_blocks, groups, LANES), kind),
        starts=aligned_zeros((n_blocks, chunks, LANES), kind),
    )
    workers.over_ranges(lambda a, b: fill_blocks(codes, a, b), n_blocks, 128)
    return codes


def nearest_cells(codes: Codes, centres: Codes, count: int, workers: Workers) -> np.ndarray:
    """For each row, about its `count` nearest centres, nearest first."""
    out = np.empty((codes.size, min(count, centres.size)), np.int16)
    workers.over_ranges(
        lambda a, b: lowest_columns(centre_values(codes, a, b, centres), centres.size, out[a:b]),
        codes.size,
        LANES + _TABLE_VALUES // centres.size,
    )
    return out


def centres_of(codes: Codes, cells: np.ndarray) -> Codes:
    """The mean of each cell that has rows."""
    sizes = np.bincount(cells)
    sums = np.zeros((len(sizes), codes.coordinates), np.int64)
    add_codes(codes, cells.astype(np.int32), sums)
    centres = new_codes(int(np.count_nonzero(sizes)), codes.coordinates)
    fill_codes(centres, sums[sizes > 0] / sizes[sizes > 0, None], 0)
    return with_blocks(centres, SERIAL)


def find_centres(codes: Codes, workers: Workers) -> Codes:
    n = codes.size
    count = int(min(_CELLS_PER_ROOT * n**0.5, 1 + n // _LEAST_CELL_ROWS, MOST_CELLS))
    sample = codes.take(spaced(n, _SAMPLE_PER_CELL * count))
    centres = with_blocks(sample.take(spaced(sample.size, count)), SERIAL)
    for _ in range(_ROUNDS):
        centres = centres_of(sample, nearest_cells(sample, centres, 1, workers)[:, 0])
    return centres

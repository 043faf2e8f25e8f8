"""Cells of byte codes: which lie near a row, and scans that keep to those."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.bits import unsigned
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.search.code_scan import CodeScan, meet, new_meeting
from fastoutlier._kernels.search.code_tile import ROWS, code_values
from fastoutlier._kernels.search.codes import GROUP, Codes, code_at
from fastoutlier._kernels.search.tile import LANES

_BINS = 64


class CodeCells(NamedTuple):
    """Cell c holds the rows of a grid from `starts[c]` to `starts[c + 1]`."""

    centres: Codes
    starts: np.ndarray
    radii: np.ndarray  # the root of a value that no member's code passes, seen from the centre


class Visitors(NamedTuple):
    """The queries `rows[starts[c]:starts[c + 1]]`, in rising order, are to meet cell c."""

    rows: np.ndarray
    starts: np.ndarray


@kernel
def centre_values(codes: Codes, first: int, last: int, centres: Codes) -> np.ndarray:
    """The values from a range of rows to every centre, and to the padding after them."""
    rows = np.empty(last - first + ROWS, np.int64)
    for i in range(len(rows)):
        rows[i] = min(first + i, last - 1)
    out = np.empty((len(rows), len(centres.offsets)), centres.offsets.dtype)
    for block in range(len(centres.blocks)):
        code_values(codes, rows, last - first, centres, block, out)
    return out[: last - first]


@helper
def _cut_off(values: np.ndarray, count: int) -> tuple[Any, Any]:
    """The least value, and one that `count` or a few more of the values don't pass."""
    least = most = values[0]
    for i in range(len(values)):
        least, most = min(least, values[i]), max(most, values[i])
    low, high = np.int32(least), np.int32(most)
    while low < high:
        middle, found = np.int32((low + high) >> 1), np.int32(0)
        for i in range(len(values)):
            found = np.int32(found + np.int32(values[i] <= middle))
        if count <= found <= count + count // 2 + 2:
            return least, middle
        low, high = (np.int32(middle + 1), high) if found < count else (low, middle)
    return least, high


@kernel
def lowest_columns(table: np.ndarray, width: int, out: np.ndarray) -> None:
    """For each line, the columns of its lowest values among the first `width`, nearly in order."""
    chosen, ends = np.empty(width + 1, np.int64), np.empty(_BINS + 1, np.int64)
    minima = np.empty(min(width, LANES * (4 + out.shape[1] // 8)), table.dtype)
    groups = np.empty(len(minima) + 1, np.int64)
    for line in range(len(table)):
        values, count = table[line, :width], 0
        # The minima of interleaved groups are few, and give nearly the same cut-off.
        for group in range(len(minima)):
            minima[group] = values[group]
        for start in range(len(minima), width, len(minima)):
            part = values[start : start + len(minima)]
            for group in range(len(part)):
                minima[group] = min(minima[group], part[group])
        least, most = _cut_off(minima, out.shape[1])
        n_groups = 0
        for group in range(len(minima)):
            groups[n_groups] = group
            n_groups = unsigned(n_groups + (minima[group] <= most))
        for start in range(0, width, len(minima)):
            for i in range(n_groups):
                column = unsigned(min(start + groups[i], width - 1))
                chosen[count] = column
                count = unsigned(count + ((values[column] <= most) & (start + groups[i] < width)))
        scale = min(1.0, (_BINS - 1) / (most - least + 1))
        for bin_ in range(_BINS + 1):
            ends[bin_] = 0
        for i in range(count):
            ends[int((values[chosen[i]] - least) * scale) + 1] += 1
        for bin_ in range(_BINS):
            ends[bin_ + 1] += ends[bin_]
        for i in range(count):
            bin_ = int((values[chosen[i]] - least) * scale)
            if ends[bin_] < out.shape[1]:
                out[line, ends[bin_]] = chosen[i]
            ends[bin_] += 1


@kernel
def add_codes(codes: Codes, cells: np.ndarray, sums: np.ndarray) -> None:
    """Add the coordinates of each row to the sums of its cell."""
    for row in range(len(cells)):
        total = sums[cells[row]]
        for group in range(codes.rows.shape[1]):
            for byte in range(GROUP):
                total[group * GROUP + byte] += code_at(codes, row, group, byte)


@kernel
def cell_radii(codes: Codes, centres: Codes, starts: np.ndarray) -> np.ndarray:
    radii = np.empty(len(starts) - 1)
    for cell in range(len(radii)):
        widest = 0
        for row in range(starts[cell], starts[cell + 1]):
            squares = 0
            for group in range(codes.rows.shape[1]):
                for byte in range(GROUP):
                    gap = code_at(codes, row, group, byte) - code_at(centres, cell, group, byte)
                    squares += gap * gap
            widest = max(widest, squares)
        radii[cell] = math.sqrt(widest / (2 << codes.shift))
    return radii


@kernel
def visit_cells(
    job: CodeScan,
    starts: np.ndarray,
    visitors: Visitors,
    rows: tuple[int, int],
    cells: tuple[int, int],
) -> None:
    """Let the visitors within a range of rows meet a range of cells, and no rows but theirs."""
    room = new_meeting()
    for cell in range(cells[0], cells[1]):
        start, stop = starts[cell], starts[cell + 1]
        own = visitors.rows[visitors.starts[cell] : visitors.starts[cell + 1]]
        last = _place_of(own, rows[1])
        for first in range(_place_of(own, rows[0]), last * (start < stop), LANES):
            count = min(LANES, last - first)
            for i in range(count):
                room.rows[i] = own[first + i]
            # A cell's own rows have met the earlier ones from the other end.
            are_home = job.scan.mutual and start <= own[first] and own[first + count - 1] < stop
            for block in range(
                (own[first] if are_home else start) // LANES, (stop - 1) // LANES + 1
            ):
                low, high = max(start - block * LANES, 0), min(stop - block * LANES, LANES)
                meet(job, room, count, block, (1 << high) - (1 << low), job.scan.mutual)


@helper
def _place_of(rising: np.ndarray, value: int) -> int:
    low, high = 0, len(rising)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if rising[middle] < value else (low, middle)
    return low


@kernel
def scan_reached(job: CodeScan, cells: CodeCells, first: int, last: int) -> None:
    """Let a range of queries meet every cell that may hold a point under their bounds."""
    room, n = new_meeting(), last - first
    values = centre_values(job.queries, first, last, cells.centres)
    roots, done, near = np.empty(n), np.empty(n, np.int64), np.empty(n + 1, np.int64)
    for i in range(n):
        done[i] = -1  # the last block that the query has met
    for cell in range(len(cells.radii)):
        start, stop, n_near = cells.starts[cell], cells.starts[cell + 1], 0
        for i in range(n * (cell % LANES == 0)):
            roots[i] = math.sqrt(job.limits[first + i])
        for i in range(n * (start < stop)):
            near[n_near] = i
            n_near += values[i, cell] <= (roots[i] + cells.radii[cell]) ** 2
        for block in range(start // LANES, (stop - 1) // LANES + 1):
            count = 0
            for at in range(n_near):
                room.rows[count] = first + near[at]
                count += done[near[at]] < block
                done[near[at]] = block
                if count == LANES or (count and at == n_near - 1):
                    meet(job, room, count, block, (1 << job.scan.points.sizes[block]) - 1, False)
                    count = 0

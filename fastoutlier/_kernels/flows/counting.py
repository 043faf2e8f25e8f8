"""Counts timestamps per location and tick."""

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

_BLOCK = 64
_STREAMS = 4


@helper
def _tick_of(elapsed: int, tick: int, inverse: float) -> int:
    """`elapsed // tick` without a division. The float estimate is off by one at most."""
    estimate = int(elapsed * inverse)
    rest = elapsed - estimate * tick
    return estimate + (rest >= tick) - (rest < 0)


@helper
def _all_within(stamps: np.ndarray, first: int, start: int, width: int) -> bool:
    """Whether the block at `first` lies in [start, start + width). No branch, so it vectorises."""
    signs = 0
    for i in range(_BLOCK):
        elapsed = stamps[np.uint64(first + i)] - start
        signs |= elapsed | (width - 1 - elapsed)
    return signs >= 0


@helper
def _count_block(stamps: np.ndarray, first: int, origin: int, tick: int, table: np.ndarray) -> int:
    span, inverse = np.uint64(len(table) * tick), 1.0 / tick
    stop = min(first + _BLOCK, len(stamps))
    elapsed = stamps[first] - origin
    # In ordered input, most blocks belong to one tick.
    if stop - first == _BLOCK and np.uint64(elapsed) < span:
        cell = _tick_of(elapsed, tick, inverse)
        start = origin + cell * tick
        ends_alike = np.uint64(stamps[stop - 1] - start) < np.uint64(tick)
        if ends_alike and _all_within(stamps, first, start, tick):
            table[cell] += _BLOCK
            return 0
    outside = 0
    for i in range(first, stop):
        elapsed = stamps[np.uint64(i)] - origin
        if np.uint64(elapsed) < span:
            table[np.uint64(_tick_of(elapsed, tick, inverse))] += 1
        else:
            outside += 1
    return outside


@helper
def _begins_in_order(stamps: np.ndarray) -> bool:
    descents = 0
    for i in range(1, min(_BLOCK, len(stamps))):
        descents += stamps[i] < stamps[i - 1]
    return descents == 0


@kernel
def count_ticks(stamps: np.ndarray, origin: int, tick: int, table: np.ndarray) -> int:
    """Add each stamp to `table[(stamp - origin) // tick]`; return how many fell outside it."""
    outside = 0
    # Ordered input is bound by memory, which delivers several distant streams faster than one.
    n_streams = _STREAMS if _begins_in_order(stamps) else 1
    stream = (len(stamps) // (n_streams * _BLOCK) + 1) * _BLOCK
    for offset in range(0, stream, _BLOCK):
        for first in range(offset, len(stamps), stream):
            outside += _count_block(stamps, first, origin, tick, table)
    return outside


@kernel
def count_located_ticks(
    stamps: np.ndarray, locations: np.ndarray, origin: int, tick: int, table: np.ndarray
) -> int:
    """As `count_ticks`, into a (ticks, locations) table."""
    span = np.uint64(len(table) * tick)
    inverse = 1.0 / tick
    outside = 0
    for i in range(len(stamps)):
        elapsed = stamps[i] - origin
        if np.uint64(elapsed) < span:
            table[np.uint64(_tick_of(elapsed, tick, inverse)), np.uint64(locations[i])] += 1
        else:
            outside += 1
    return outside


@helper
def _cell(tables: np.ndarray, t: int, location: int) -> int:
    total = 0
    for thread in range(len(tables)):
        total += tables[thread, t, location]
    return total


@kernel
def occupied_cells(
    tables: np.ndarray, first_tick: int, tick: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The location, time and sum of each occupied cell of (threads, ticks, locations) tables."""
    _, n_ticks, n_locations = tables.shape
    places = np.zeros(n_locations + 1, np.int64)
    for t in range(n_ticks):
        for location in range(n_locations):
            places[location + 1] += _cell(tables, t, location) > 0
    for location in range(n_locations):
        places[location + 1] += places[location]
    cells = np.empty((3, places[-1]), np.int64)
    locations, times, counts = cells[0], cells[1], cells[2]
    for t in range(n_ticks):
        for location in range(n_locations):
            count, place = _cell(tables, t, location), places[location]
            if count:
                locations[place], times[place] = location, (first_tick + t) * tick
                counts[place] = count
                places[location] += 1
    return locations, times, counts

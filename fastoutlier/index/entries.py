"""What the indexes share whose distances come in no order, a chunk of queries at a time."""

from collections.abc import Callable

import numpy as np

from fastoutlier._kernels.search.lists import Lists, empty_lists
from fastoutlier._kernels.search.tidy import tidy_lists
from fastoutlier._parallel import Workers
from fastoutlier.index.protocol import TOO_MANY_TIES, require_entries

ALL = 0  # as a rank


def tidied(raw: Lists, rank: int, first_own: int = -1) -> Lists:
    out = empty_lists(raw.stops - raw.starts + 1)
    tidy_lists(raw, first_own, rank, out)
    return out.compact()


def in_chunks(lists_of: Callable[[int, int], Lists], n: int, size: int, workers: Workers) -> Lists:
    """The lists of ranges of n queries, joined. Ties that would fill the memory are refused."""
    totals = [0]

    def run(start: int, stop: int) -> Lists:
        totals.append(len((lists := lists_of(start, stop)).points))
        require_entries(sum(totals), workers, TOO_MANY_TIES)
        return lists

    return joined(workers.over_ranges(run, n, size, "Searching"))


def joined(parts: list[Lists]) -> Lists:
    """Lists without gaps, end to end."""
    stops = np.cumsum(sizes := np.concatenate([part.stops - part.starts for part in parts]))
    points, distances = (np.concatenate([part[at] for part in parts]) for at in (2, 3))
    return Lists(stops - sizes, stops, points, distances)


def kept_entries(lists: Lists, is_kept: np.ndarray) -> Lists:
    before = np.append(0, np.cumsum(is_kept))
    return Lists(
        before[lists.starts], before[lists.stops], lists.points[is_kept], lists.distances[is_kept]
    )

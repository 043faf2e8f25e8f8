"""Turns distances that were measured elsewhere into neighbour lists."""

from fastoutlier._kernels.jit import kernel
from fastoutlier._kernels.search.lists import Lists, end_of_ties, sort_entries


@kernel
def tidy_lists(raw: Lists, first_own: int, rank: int, out: Lists) -> None:
    """Sort each list, keep each point once, and cut it to `rank` entries and their ties.

    A rank of 0 keeps all, in order of point, as every search by reach lists them.
    Unless `first_own` is negative, list i starts with the point `first_own + i`. Each list of
    `out` needs room for that too.
    """
    points, distances = out.points, out.distances
    for i in range(len(raw.starts)):
        own, first = first_own + i if first_own >= 0 else -1, out.starts[i]
        points[first], distances[first] = own, 0.0
        start = stop = first + (own >= 0)
        for entry in range(raw.starts[i], raw.stops[i]):
            if raw.points[entry] != own:
                points[stop], distances[stop] = raw.points[entry], raw.distances[entry]
                stop += 1
        # By point first, which brings a point's entries together with the nearest in front.
        gap = ((stop - start) // 4) | 1
        sort_entries(distances, points, start, stop, gap)
        kept = start
        for entry in range(start, stop):
            if kept == start or points[entry] != points[kept - 1]:
                points[kept], distances[kept] = points[entry], distances[entry]
                kept += 1
        if rank:
            sort_entries(points, distances, start, kept, gap)
        out.stops[i] = (
            end_of_ties(distances, first, kept, rank) if 0 < rank < kept - first else kept
        )

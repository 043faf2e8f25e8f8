"""The least level at which a subject lies in a clique of a given size.

Offers are taken from the lowest up. Each in turn is tried as the last member of a clique whose
joins are all under the best level so far. The first offer at that level ends the search.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.cliques.bitsets import add, bitset_at, clear, fill, words_for
from fastoutlier._kernels.cliques.bound import next_larger_clique
from fastoutlier._kernels.cliques.search import frame_at
from fastoutlier._kernels.jit import helper, kernel
from fastoutlier._kernels.pcod.joins import Members, Subjects, join_level
from fastoutlier._kernels.search.distance import distance
from fastoutlier._kernels.search.lists import Lists, sort_entries

SUBJECT, OFFER = range(2)
_NO_LIMIT = 2**62


class CliqueScratch(NamedTuple):
    """Scratch space that outlasts a pause. It holds one subject's offers, once for each copy."""

    cursor: np.ndarray  # indexed by the constants above
    points: np.ndarray
    levels: np.ndarray
    joins: np.ndarray  # (i, j) for j < i: the level between two of the first offers
    partners: np.ndarray  # the earlier offers that are joined to the one being tried
    partner_levels: np.ndarray


@helper
def _lay_out(
    members: Members, offers: Lists, subject: int, need: int, scratch: CliqueScratch
) -> int:
    """Copy the offers to `scratch` in rising order, and return how many there are."""
    start, stop, count = offers.starts[subject], offers.stops[subject], 0
    sort_entries(offers.points, offers.distances, start, stop, ((stop - start) // 32) | 1)
    for entry in range(start, stop):
        for _ in range(min(members.weights[offers.points[entry]], need)):
            scratch.points[count] = offers.points[entry]
            scratch.levels[count] = offers.distances[entry]
            count += 1
    return count


@helper
def _measure(members: Members, scratch: CliqueScratch, offer: int, earlier: int) -> float:
    p, q = scratch.points[offer], scratch.points[earlier]
    apart = distance(members.metric, members.points, p, members.points, q)
    return join_level(apart, members.spreads[p], members.spreads[q])


@helper
def _between_partners(members: Members, scratch: CliqueScratch, later: int, earlier: int) -> float:
    i, j = scratch.partners[later], scratch.partners[earlier]
    return scratch.joins[i, j] if i < len(scratch.joins) else _measure(members, scratch, i, j)


@helper
def _keep_partners(scratch: CliqueScratch, count: int, level: float) -> int:
    """Drop the partners that are not joined under `level`, and return how many are left."""
    kept = 0
    for i in range(count):
        partner, partner_level = scratch.partners[i], scratch.partner_levels[i]
        scratch.partners[kept], scratch.partner_levels[kept] = partner, partner_level
        kept += partner_level < level
    return kept


@helper
def _lower_clique(
    members: Members,
    scratch: CliqueScratch,
    count: int,
    size: int,
    level: float,
    bits: np.ndarray,
    chosen: np.ndarray,
) -> tuple[float, int]:
    """The level of some `size` partners that are all joined under `level`, and the work done.

    That is `level` itself if there are none.
    """
    words = words_for(count)
    adjacent, stack = bits[: count * words], bits[count * words :]
    clear(bitset_at(adjacent, 0), count * words)
    for i in range(count):
        for j in range(i):
            if _between_partners(members, scratch, i, j) < level:
                add(bitset_at(adjacent, i * words), j)
                add(bitset_at(adjacent, j * words), i)
    branches, candidates, _ = frame_at(stack, 0, words, words)
    fill(branches, words, count)
    fill(candidates, words, count)
    found, _, budget = next_larger_clique(adjacent, stack, chosen, words, 0, size - 1, _NO_LIMIT)
    if found:
        level = 0.0
        for i in range(size):
            level = max(level, scratch.partner_levels[chosen[i]])
            for j in range(i):
                later, earlier = max(chosen[i], chosen[j]), min(chosen[i], chosen[j])
                level = max(level, _between_partners(members, scratch, later, earlier))
    return level, count * count + _NO_LIMIT - budget


@kernel
def lower_levels(
    members: Members, subjects: Subjects, offers: Lists, scratch: CliqueScratch, budget: int
) -> bool:
    """Lower `subjects.levels` as far as the offers allow. False means paused: `budget` ran out."""
    bits, chosen = np.empty(0, np.uint64), np.empty(len(scratch.points), np.int32)
    for subject in range(scratch.cursor[SUBJECT], len(subjects.levels)):
        need, level = subjects.needs[subject], subjects.levels[subject]
        n_offers = _lay_out(members, offers, subject, need, scratch)
        for offer in range(scratch.cursor[OFFER], n_offers):
            if scratch.levels[offer] >= level:
                break
            if budget <= 0:
                scratch.cursor[SUBJECT], scratch.cursor[OFFER] = subject, offer
                return False
            for earlier in range(offer):
                scratch.partners[earlier] = earlier
                scratch.partner_levels[earlier] = _measure(members, scratch, offer, earlier)
                if offer < len(scratch.joins):
                    scratch.joins[offer, earlier] = scratch.partner_levels[earlier]
            budget -= offer * (8 + members.points.shape[1] // 4)
            count = _keep_partners(scratch, offer, level)
            while count >= need - 1 and scratch.levels[offer] < level:
                room = (4 * count + 3) * words_for(count)
                if len(bits) < room:
                    bits = np.empty(2 * room, np.uint64)
                lower, work = 0.0, 0
                if need > 1:
                    lower, work = _lower_clique(
                        members, scratch, count, need - 1, level, bits, chosen
                    )
                budget -= work
                if lower == level:
                    break
                subjects.levels[subject] = level = max(lower, scratch.levels[offer])
                count = _keep_partners(scratch, count, level)
        scratch.cursor[OFFER] = 0
    return True

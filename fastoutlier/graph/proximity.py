"""PCOD's proximity graph: its edges at one threshold, and where each row first joins a clique."""

from threading import Event

import numpy as np
from scipy.sparse import csr_matrix

from fastoutlier._kernels.pcod.joins import (
    Members,
    Subjects,
    offers_from_neighbors,
    search_offers,
    widest_spreads,
)
from fastoutlier._kernels.pcod.least_clique import CliqueScratch, lower_levels
from fastoutlier._kernels.search.lists import Lists, empty_lists
from fastoutlier._kernels.search.tile import LANES
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.index.tree import tree_search
from fastoutlier.space.sampling import spaced
from fastoutlier.space.training import TrainingSet

_TASK_OFFERS = 1 << 16
_TASK_WORK = 10**10  # multiplications, if the tree prunes nothing
_WORK_BETWEEN_PAUSES = 10**8
_REMEMBERED_OFFERS = 2048
_GROWTH = 8
_SAMPLED_ROWS = 256
_BYTES_PER_EDGE = 36


def first_look(size: int) -> int:
    """How many nearest points settle most rows, for cliques of `size`."""
    return 4 if size == 2 else 4 * size


def least_levels(
    training: TrainingSet, members: Members, subjects: Subjects, neighbors: Lists, workers: Workers
) -> np.ndarray:
    """Bring `subjects.levels` down to the least at which each has the clique that it needs.

    The nearest points settle most subjects. For the rest, ever more of the lowest offers are
    sought. Training points raise `members.floors` on the way, which thins the offers.
    """
    levels = subjects.levels
    complete = np.empty(len(levels))
    most_needed = max(1, int(subjects.needs.max()))
    room = first_look(most_needed + 1) + 1
    stopped = Event()

    def solve(part: Subjects, offers: Lists) -> None:
        scratch = _new_clique_scratch(room * most_needed)
        while not stopped.is_set():
            if lower_levels(members, part, offers, scratch, _WORK_BETWEEN_PAUSES):
                return

    def look_nearby(start: int, stop: int) -> None:
        span = slice(start, stop)
        part, offers = subjects.select(span), empty_lists(np.full(stop - start, room))
        offers_from_neighbors(members, part, neighbors.select(span), offers, complete[span])
        solve(part, offers)

    def look_further(start: int, stop: int) -> None:
        which = unsettled[start:stop]
        part, offers = subjects.select(which), empty_lists(np.full(len(which), room))
        n_met = search.fill(part, offers)[:, 0]
        complete[which] = np.where(n_met < room, np.inf, offers.distances[offers.starts])
        solve(part, offers._replace(stops=offers.starts + np.minimum(n_met, room)))
        levels[which] = part.levels

    try:
        workers.over_ranges(look_nearby, len(levels), _TASK_OFFERS // room, "Cliques")
        while len(unsettled := np.flatnonzero(levels > complete)):
            search = _OfferSearch(training, members, workers)
            if (own := subjects.own_points)[0] >= 0:  # all subjects are training points, or none
                members.floors[own] = np.maximum(members.floors[own], np.minimum(levels, complete))
            room = min(_GROWTH * room, len(members.points) + 1)
            size = min(search.task_size(len(unsettled), workers), 1 + _TASK_OFFERS // room)
            workers.over_ranges(look_further, len(unsettled), size, "Cliques further out")
    finally:
        stopped.set()  # after Ctrl-C, the other threads leave their tasks at the next pause
    return levels


def proximity_graph(
    training: TrainingSet, members: Members, threshold: float, workers: Workers
) -> csr_matrix:
    """The boolean matrix of the pairs of rows that are joined at `threshold`."""
    n_points, n_rows = len(members.points), len(training.point_of_row)
    if threshold < 0:
        return csr_matrix((n_rows, n_rows), dtype=bool)
    unused, ceilings = np.full(n_points, -1), np.full(n_points, np.nextafter(threshold, np.inf))
    subjects = Subjects(members.points, members.spreads, unused, unused, ceilings)
    search = _OfferSearch(training, members, workers)

    def refuse_if_too_dense(n_entries: float) -> None:
        require_memory(
            _BYTES_PER_EDGE * n_entries,
            f"The proximity graph at threshold {threshold:g}, with {n_entries / 2:,.0f} edges,",
            "Fit with a lower threshold, or on fewer rows or copies. Scores need no such graph.",
        )

    # A sample first, since counting a dense graph would take quadratic time.
    sample = training.point_of_row[spaced(n_rows, _SAMPLED_ROWS)]
    refuse_if_too_dense(n_rows * search.count(subjects.select(sample), workers)[:, 1].mean())
    n_joined, rows_joined = search.count(subjects, workers).T
    refuse_if_too_dense(rows_joined.astype(float) @ members.weights)

    joins = empty_lists(n_joined)
    workers.over_ranges(
        lambda a, b: search.fill(subjects.select(slice(a, b)), joins.select(slice(a, b))),
        n_points,
        search.task_size(n_points, workers),
        "Joining rows",
    )
    arrays = np.ones(len(joins.points), bool), joins.points, np.append(0, joins.stops)
    graph = csr_matrix(arrays, shape=(n_points, n_points))[training.point_of_row]
    graph = graph.T.tocsr()[training.point_of_row]  # transposing also sorts the columns
    graph.setdiag(False)  # each point was offered to itself, which joined its copies
    graph.eliminate_zeros()
    return graph


class _OfferSearch:
    """A walk of the index's tree by level rather than by distance."""

    def __init__(self, training: TrainingSet, members: Members, workers: Workers) -> None:
        self._members = members
        self._search = tree_search(training, workers, np.float64)
        self._widest = widest_spreads(self._search.tree, self._search.splits, members.spreads)

    def task_size(self, n_subjects: int, workers: Workers) -> int:
        balanced = n_subjects // (8 * workers.threads)
        return max(LANES, min(balanced, _TASK_WORK // self._members.points.size))

    def fill(self, subjects: Subjects, offers: Lists) -> np.ndarray:
        """Fill `offers`, and return how many points and rows each subject met."""
        search, met = self._search, np.empty((len(subjects.rows), 2), np.int64)
        groups = search.groups(subjects.rows, None, SERIAL)
        search_offers(
            self._members, subjects, search.tree, search.blocks, self._widest, groups, offers, met
        )
        return met

    def count(self, subjects: Subjects, workers: Workers) -> np.ndarray:
        """How many points and rows are joined to each subject under its level."""

        def count_range(start: int, stop: int) -> np.ndarray:
            no_room = empty_lists(np.zeros(stop - start, np.int64))
            return self.fill(subjects.select(slice(start, stop)), no_room)

        n = len(subjects.rows)
        return np.concatenate(workers.over_ranges(count_range, n, self.task_size(n, workers)))


def _new_clique_scratch(n_offers: int) -> CliqueScratch:
    remembered = min(n_offers, _REMEMBERED_OFFERS)
    return CliqueScratch(
        cursor=np.zeros(2, np.int64),
        points=np.empty(n_offers, np.int32),
        levels=np.empty(n_offers),
        joins=np.empty((remembered, remembered)),
        partners=np.empty(n_offers, np.int32),
        partner_levels=np.empty(n_offers),
    )

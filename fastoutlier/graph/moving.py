"""The memory behind a moving window's graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastoutlier._kernels.scores.view import Neighborhoods, Score, new_table
from fastoutlier._kernels.search.distance import from_length
from fastoutlier._kernels.search.lists import Lists, ranked_distances
from fastoutlier._kernels.search.tile import aligned_zeros
from fastoutlier._kernels.window.advance import ROWS_SCORED, ROWS_SEEN, Window, advancing
from fastoutlier._kernels.window.graph import (
    ENTRIES_USED,
    K_IN_USE,
    SLOTS_USED,
    Graph,
    Hits,
    adopt_lists,
)
from fastoutlier._kernels.window.sweep import SWEEP_WIDTH
from fastoutlier._memory import TooLargeError, require_memory
from fastoutlier._parallel import Workers
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.index.protocol import ENTRY_BYTES
from fastoutlier.index.search import nearest_to_own
from fastoutlier.space.collapse import collapse
from fastoutlier.space.metric import Metric
from fastoutlier.space.training import TrainingSet

# Multiplications per call of the kernel: few enough to answer Ctrl-C.
_TASK_WORK = 10**8


class MovingGraph:
    """The graph of the last `size` rows, with lists that get more room when ties call for it."""

    def __init__(
        self, score: Score, metric: Metric, k: int, size: int, columns: int, slack: float
    ) -> None:
        self._metric, self._n_neighbors, k = metric, k, min(k, size - 1)
        depth = min(k + k // 2 + 8, size)
        self._usual_room = room = depth + depth // 2
        require_memory(
            size * (24 * columns + 1.25 * ENTRY_BYTES * room + 160),
            f"A window of {size:,} rows with {k:,} neighbours each",
            "Lower size or n_neighbors.",
        )

        def integers(dtype: type = np.int64) -> np.ndarray:
            return np.zeros(size, dtype)

        lists, room_stops = _empty_lists(np.full(size, room), 0)
        blocks = aligned_zeros((-(-size // SWEEP_WIDTH), columns, SWEEP_WIDTH), np.float64)
        blocks[:, 0], lanes = np.inf, len(blocks) * SWEEP_WIDTH
        graph = Graph(
            metric.code,
            k,
            depth,
            counts=np.zeros(6, np.int64),
            points=np.zeros((size, columns)),
            blocks=blocks,
            weights=integers(),
            near=Neighborhoods(lists, np.zeros(size), integers()),
            list_stops=lists.starts.copy(),
            room_stops=room_stops,
            horizons=np.empty(size),
            limits=np.full(lanes, -1.0),
            pairs=integers(),
            free=integers(),
            stale=integers(),
            minima=np.empty(SWEEP_WIDTH * (1 + 3 * depth // SWEEP_WIDTH)),
        )
        graph.counts[ENTRIES_USED] = room_stops[-1]
        self._window = Window(
            score.constant,
            min(self._n_neighbors, size),
            score.counts_rows,
            bool(score.counts_reverse or score.wants_reverse),
            metric.copy_distance,
            slack,
            counts=np.zeros(5, np.int64),
            slot_of_row=integers(),
            graph=graph,
            swept=np.empty((2, columns)),
            rough=aligned_zeros((2, lanes), np.float64),
            watchers=Hits(integers(np.int32), np.empty(size)),
            nearest=Hits(integers(np.int32), np.empty(size)),
            reverse=Lists(integers(), integers(), integers(np.int32), np.empty(size)),
            values=np.empty(size),
            factors=np.empty(size),
            reverse_counts=integers(),
            lines=np.empty((2, size * score.geometric)),
            table=new_table(k, columns * score.geometric),
        )
        self._advance = advancing(score.value, score.factor, score.final)

    def in_steps(self, run: Callable[[int, int], Any], count: int, progress: bool = False) -> None:
        """Call `run` on ranges of `count` rows in order, each short enough for one `push`."""
        graph = self._window.graph
        size = 1 + _TASK_WORK // (graph.points.size + 10 * graph.depth**2)
        Workers(1, progress and count > size).over_ranges(run, count, size, "Scoring")

    def push(self, X: np.ndarray) -> np.ndarray:
        """Take in prepared rows, and return their scores."""
        scores, start = np.empty(len(X)), 0
        while start < len(X):
            done, lacking = self._advance(self._window, X[start:], scores[start:])
            start += done
            if lacking:
                self._repack(lacking)
        return scores

    def load(self, X: np.ndarray, workers: Workers) -> None:
        """Fill an empty graph with prepared rows, which get no scores."""
        window, graph = self._window, self._window.graph
        training = TrainingSet.of_collapsed(self._metric, collapse(X, workers), window.slack)
        if (found := self._search(training, workers)) is None:
            self.in_steps(lambda start, stop: self.push(X[start:stop]), len(X))
            return
        n, done = training.n_points, 0
        graph.points[:n], graph.weights[:n] = training.stored, training.weights
        graph.blocks.transpose(0, 2, 1)[np.divmod(np.arange(n), SWEEP_WIDTH)] = training.stored
        graph.counts[SLOTS_USED], graph.counts[K_IN_USE] = n, graph.k
        window.slot_of_row[: len(X)] = training.point_of_row
        window.counts[[ROWS_SEEN, ROWS_SCORED]] = len(X)
        while done < n:
            done, lacking = adopt_lists(self._window.graph, found, done)
            if lacking:
                self._repack(lacking)

    def _search(self, training: TrainingSet, workers: Workers) -> Lists | None:
        """The points' lists without themselves, unless the rows must enter one by one."""
        graph, n = self._window.graph, training.n_points
        if n <= graph.depth + 1:
            return None
        try:
            workers = workers._replace(most_entries=8 * self._usual_room * n)
            lists = nearest_to_own(training, graph.depth + 1, workers)
        except TooLargeError:  # a search lists the ties of the deepest entry, and a sweep doesn't
            return None
        # Which of two near copies stands for both depends on their order.
        round_off = Metric.widest_round_off(self._metric, training.stored, training.slack)
        close = max(self._metric.copy_distance, from_length(graph.metric, round_off))
        others = lists._replace(starts=lists.starts + 1)
        return others if ranked_distances(others, 1).min() > close else None

    def snapshot(self) -> NeighborGraph:
        """The graph of the rows now in the window, oldest first, without a search."""
        graph, seen = self._window.graph, self._window.counts[ROWS_SEEN]
        slot_of_row = np.roll(self._window.slot_of_row[:seen], -seen)
        # Points are numbered by age, so that sums round alike in a resumed window.
        slots = slot_of_row[np.sort(np.unique(slot_of_row, return_index=True)[1])]
        point_of_slot = np.empty(len(graph.points), np.int32)
        point_of_slot[slots] = np.arange(len(slots))
        others = graph.near.lists.select(slots)
        lists = others._replace(starts=others.starts - 1).compact()
        lists.points[lists.starts], lists.distances[lists.starts] = slots, 0.0
        training = TrainingSet(
            self._metric, graph.points[slots], point_of_slot[slot_of_row], round_off=()
        )
        lists = lists._replace(points=point_of_slot[lists.points])
        return NeighborGraph(training, lists, self._n_neighbors)

    def _repack(self, lacking: int) -> None:
        """Move the lists to new memory, sized to what they hold now, with `lacking` to spare."""
        graph = self._window.graph
        old = graph.near.lists
        sizes = np.where(graph.weights > 0, graph.list_stops - old.starts, 0)
        rooms = np.maximum(sizes + sizes // 2, self._usual_room)
        require_memory(
            4 * ENTRY_BYTES * (rooms.sum() + lacking),
            "Listing the window's neighbours",
            "Very many rows tie for the k-th place. Lower size, or drop columns of few values.",
        )
        lists, room_stops = _empty_lists(rooms, lacking)
        held = old._replace(stops=old.starts + sizes).compact()
        entries = np.repeat(lists.starts - held.starts, sizes) + np.arange(len(held.points))
        lists.points[entries], lists.distances[entries] = held.points, held.distances
        lists.stops[:] += old.stops - old.starts
        graph.counts[ENTRIES_USED] = room_stops[-1]
        graph = graph._replace(
            near=graph.near._replace(lists=lists),
            list_stops=lists.starts + sizes,
            room_stops=room_stops,
        )
        self._window = self._window._replace(graph=graph)


def _empty_lists(rooms: np.ndarray, spare: int) -> tuple[Lists, np.ndarray]:
    """Empty lists, and where the room of each ends. Free entries follow, for lists that move."""
    room_stops = np.cumsum(rooms)
    total = room_stops[-1] + room_stops[-1] // 4 + spare
    starts = room_stops - rooms
    return Lists(starts, starts.copy(), np.empty(total, np.int32), np.empty(total)), room_stops

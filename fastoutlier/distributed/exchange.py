"""Tasks that find one partition's share of the graph.

A partition numbers its own points from 0. Its *remote* points, those of other partitions that
its own have as neighbours, follow them, in the order of the answers that brought them.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.scores.view import Neighborhoods
from fastoutlier._kernels.search.cells import Cells, merge_lists, reached_cells
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._kernels.search.lists import Lists, group_by, ranked_distances, shortened_stops
from fastoutlier.distributed.shuffle import Partition
from fastoutlier.index.search import nearest, nearest_to_own


class Question(NamedTuple):
    """Points whose k-distance, as their own partition sees it, reaches into another."""

    askers: np.ndarray
    points: np.ndarray
    radii: np.ndarray


class Edges(NamedTuple):
    """Point `targets[i]` is a neighbour of `sources[i]`, or may turn out to be."""

    sources: np.ndarray
    targets: np.ndarray
    distances: np.ndarray


class Answer(NamedTuple):
    edges: Edges  # from the askers, to positions in `remote`
    remote: np.ndarray  # as their own partition numbers them
    weights: np.ndarray


class Share(NamedTuple):
    """The neighbourhoods of a partition's points, given the answers so far."""

    subjects: Neighborhoods
    weights: np.ndarray  # of own points, then remote ones
    remote: list[np.ndarray]  # of each answer


class Route(NamedTuple):
    """Where a partition has questions, and how many rows they stand for."""

    rounds: list[list[int]]  # the cells to ask, some at a time
    rows_sent: int
    copies_sent: int
    n_points: int


def search_locally(partition: Partition, cells: Cells, home: int, k: int) -> list:
    """The route, the share within the partition, and the askers for each cell."""
    training, points, weights = partition
    rank = min(k + 1, len(weights))
    lists = nearest_to_own(training, rank)
    k_distances = ranked_distances(lists, rank)
    arguments = training.metric.code, cells, home, points, k_distances * TIE
    reached = np.empty((2, len(weights)), np.int32)
    if (count := reached_cells(*arguments, reached)) > len(weights):
        reached_cells(*arguments, reached := np.empty((2, count), np.int32))
    cell, askers = reached[0, :count], reached[1, :count]
    order, starts = group_by(cell, len(cells.boxes))
    by_cell = np.split(askers[order], starts[1:-1])
    route = Route(
        _in_rounds(np.diff(starts), len(weights)),
        int(weights[np.bincount(askers, minlength=len(weights)) > 0].sum()),
        int(weights[askers].sum()),
        len(weights),
    )
    subjects = Neighborhoods(lists._replace(starts=lists.starts + 1), k_distances, weights - 1)
    return [route, Share(subjects, weights, []), by_cell]


def _in_rounds(askers: np.ndarray, most: int) -> list[list[int]]:
    """The cells that have askers, busiest first, in rounds of at most `most` askers.

    In many dimensions every point asks every cell, and all answers at once would be as large as
    the whole graph. Each round also shortens the radii of the next.
    """
    rounds: list[list[int]] = []
    room = 0
    for cell in np.argsort(-askers, kind="stable")[: np.count_nonzero(askers)].tolist():
        if askers[cell] > room:
            rounds.append([])
            room = most
        rounds[-1].append(cell)
        room -= askers[cell]
    return rounds


def ask(partition: Partition, k_distances: np.ndarray, by_cell: list, cell: int) -> Question:
    askers = by_cell[cell]
    return Question(askers, partition.points[askers], k_distances[askers] * TIE)


def answer(partition: Partition, question: Question, k: int) -> Answer:
    """Each asker's nearest points here, as far as its radius."""
    lists = nearest(partition.training, question.points, k).compact()
    asker = np.repeat(np.arange(len(lists.starts)), lists.stops - lists.starts)
    near = lists.distances <= question.radii[asker]
    targets = lists.points[near]
    is_remote = np.zeros(len(partition.weights), bool)
    is_remote[targets] = True
    remote, positions = np.flatnonzero(is_remote), np.empty(len(is_remote), np.int32)
    positions[remote] = np.arange(len(remote))
    edges = Edges(question.askers[asker[near]], positions[targets], lists.distances[near])
    return Answer(edges, remote, partition.weights[remote])


def lists_of(n: int, *parts: Edges) -> Lists:
    """For each of `n` sources, its targets, unsorted."""
    sources, targets, distances = map(np.concatenate, zip(*parts, strict=True))
    order, starts = group_by(sources.astype(np.int32), n)
    return Lists(starts[:-1], starts[1:], targets[order].astype(np.int32), distances[order])


def merge_answers(share: Share, k: int, *answers: Answer) -> Share:
    own, _, copies = share.subjects
    n, first, parts = len(copies), len(share.weights), []
    for reply in answers:
        parts.append(reply.edges._replace(targets=reply.edges.targets + first))
        first += len(reply.remote)
    more = lists_of(n, *parts)
    room = (own.stops - own.starts).sum() + len(more.points)
    starts, stops = np.empty((2, n), np.int64)
    points, distances = np.empty(room, np.int32), np.empty(room)
    merge_lists(own, more, k, Lists(starts, stops, points, distances))
    lists = Lists(starts, stops, points[: stops[-1]], distances[: stops[-1]])

    kept = _renumber_remote(lists.points, n, first)
    weights = np.concatenate([share.weights, *(reply.weights for reply in answers)])
    remote = [*share.remote, *(reply.remote for reply in answers)]
    stay = np.split(kept[n:], np.cumsum([*map(len, remote[:-1])], dtype=np.int64))
    return Share(
        Neighborhoods(lists, ranked_distances(lists, k), copies),
        weights[kept],
        [group[which] for group, which in zip(remote, stay, strict=True)],
    )


def shorten(share: Share, k: int) -> Share:
    """The share at a smaller k. So few points that k shrinks are never in more than one cell."""
    lists = share.subjects.lists
    lists = lists._replace(stops=shortened_stops(lists, k))
    return share._replace(
        subjects=Neighborhoods(lists, ranked_distances(lists, k), share.subjects.copies)
    )


def _renumber_remote(listed: np.ndarray, n_own: int, n_known: int) -> np.ndarray:
    """Skip the remote points that are no longer `listed`, in place. Returns which are kept."""
    entries = np.flatnonzero(listed >= n_own)
    kept = np.arange(n_known) < n_own
    kept[listed[entries]] = True
    listed[entries] = (np.cumsum(kept) - 1)[listed[entries]]
    return kept

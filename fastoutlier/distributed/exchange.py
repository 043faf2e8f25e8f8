"""Tasks that find and score one partition's share of the graph.

A partition numbers its own points from 0. Its *guests*, the points of other partitions that
answered its questions, follow them, in the order of the answers.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.cells import Cells, merge_lists, reached_cells
from fastoutlier._kernels.density import Neighborhoods, finflo_lengths, mean_reaches
from fastoutlier._kernels.distance import TIE
from fastoutlier._kernels.formula import FINFLO, INFLO, Scoring, point_scores
from fastoutlier._kernels.lists import NO_LISTS, Lists, group_by, ranked_distances
from fastoutlier._kernels.reverse import add_reverse_counts, listed_rows, one_way_entries
from fastoutlier.distributed.shuffle import Partition
from fastoutlier.neighbors.metrics import METRICS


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
    edges: Edges  # from the askers, to positions in `guests`
    guests: np.ndarray  # as their own partition numbers them
    weights: np.ndarray


class Share(NamedTuple):
    """The final neighbourhoods of a partition's points."""

    subjects: Neighborhoods
    weights: np.ndarray  # of own points, then guests
    guests: list[np.ndarray]  # of each answer


class Admirers(NamedTuple):
    """Reverse neighbours from another partition: one entry for each edge."""

    targets: np.ndarray
    distances: np.ndarray
    weights: np.ndarray
    k_distances: np.ndarray


class Route(NamedTuple):
    """Where a partition has questions, and how many rows they stand for."""

    cells: list[int]
    rows_sent: int
    copies_sent: int
    n_points: int


def search_locally(partition: Partition, cells: Cells, home: int, k: int) -> list:
    """The route, the lists within the partition, and the askers for each cell on the route."""
    index, weights = partition.index, partition.weights
    rank = min(k + 1, len(weights))
    lists = index.nearest(index.points, rank)
    radii = ranked_distances(lists, rank) * TIE
    arguments = METRICS[index.metric], cells, home, index.points, radii
    reached = np.empty((2, len(weights)), np.int32)
    if (count := reached_cells(*arguments, reached)) > len(weights):
        reached_cells(*arguments, reached := np.empty((2, count), np.int32))
    cell, askers = reached[0, :count], reached[1, :count]
    order, starts = group_by(cell, len(cells.boxes))
    by_cell = np.split(askers[order], starts[1:-1])
    route = Route(
        np.flatnonzero(np.diff(starts)).tolist(),
        int(weights[np.bincount(askers, minlength=len(weights)) > 0].sum()),
        int(weights[askers].sum()),
        len(weights),
    )
    return [route, lists._replace(starts=lists.starts + 1), (radii, by_cell)]


def ask(partition: Partition, askers: tuple[np.ndarray, list[np.ndarray]], cell: int) -> Question:
    radii, by_cell = askers
    return Question(by_cell[cell], partition.points[by_cell[cell]], radii[by_cell[cell]])


def answer(partition: Partition, question: Question, k: int) -> Answer:
    """Each asker's nearest points here, as far as its radius."""
    lists = partition.index.nearest(question.points, k).compact()
    asker = np.repeat(np.arange(len(lists.starts)), lists.stops - lists.starts)
    near = lists.distances <= question.radii[asker]
    targets = lists.points[near]
    is_guest = np.zeros(len(partition.weights), bool)
    is_guest[targets] = True
    guests, positions = np.flatnonzero(is_guest), np.empty(len(is_guest), np.int32)
    positions[guests] = np.arange(len(guests))
    edges = Edges(question.askers[asker[near]], positions[targets], lists.distances[near])
    return Answer(edges, guests, partition.weights[guests])


def _lists_of(n: int, *parts: Edges) -> Lists:
    """For each of `n` sources, its targets, unsorted."""
    sources, targets, distances = map(np.concatenate, zip(*parts, strict=True))
    order, starts = group_by(sources.astype(np.int32), n)
    return Lists(starts[:-1], starts[1:], targets[order].astype(np.int32), distances[order])


def merge_answers(own: Lists, weights: np.ndarray, k: int, *answers: Answer) -> Share:
    n, lists = len(weights), own
    if answers:
        firsts = np.cumsum([n, *(len(reply.guests) for reply in answers[:-1])])
        more = _lists_of(
            n,
            *(
                reply.edges._replace(targets=reply.edges.targets + first)
                for reply, first in zip(answers, firsts, strict=True)
            ),
        )
        room = (own.stops - own.starts).sum() + len(more.points)
        starts, stops = np.empty((2, n), np.int64)
        lists = Lists(starts, stops, np.empty(room, np.int32), np.empty(room))
        merge_lists(own, more, k, lists)
        end = lists.stops[-1]
        lists = lists._replace(points=lists.points[:end], distances=lists.distances[:end])
    return Share(
        Neighborhoods(lists, ranked_distances(lists, k), weights - 1),
        np.concatenate([weights, *(reply.weights for reply in answers)]),
        [reply.guests for reply in answers],
    )


def join_values(*values: np.ndarray) -> np.ndarray:
    return np.concatenate(values)


def reaches_of(share: Share, k_distances: np.ndarray) -> np.ndarray:
    """LOF's mean reach of each own point. `k_distances` covers the guests too."""
    reaches = np.empty(len(share.subjects.copies))
    mean_reaches(share.subjects, share.weights, k_distances, reaches)
    return reaches


def count_pairs(share: Share) -> float:
    """The sum of the size of N(p) over own rows. Over all rows, that is the sum for R(p)."""
    copies = share.subjects.copies
    sizes = listed_rows(share.subjects.lists, share.weights) + copies
    return float((sizes * (copies + 1.0)).sum())


def admirers_of_guests(share: Share) -> list[Admirers]:
    """For each answer, the edges that lead to its guests, as their own partition needs them."""
    lists, n = share.subjects.lists, len(share.subjects.copies)
    if not share.guests:
        return []
    entries = np.flatnonzero(lists.points >= n)
    sources = np.searchsorted(lists.stops, entries, side="right")
    positions = lists.points[entries] - n
    answer_of = np.repeat(np.arange(len(share.guests), dtype=np.int32), [*map(len, share.guests)])
    order, starts = group_by(answer_of[positions], len(share.guests))
    admirers = Admirers(
        np.concatenate(share.guests)[positions],
        lists.distances[entries],
        share.weights[sources],
        share.subjects.k_distances[sources],
    )
    return [
        Admirers(*(column[part] for column in admirers)) for part in np.split(order, starts[1:-1])
    ]


def score_without_reverse(formula: int, share: Share, k: int, lengths: np.ndarray) -> np.ndarray:
    """LOF's or KNN's scores of own points."""
    scoring = Scoring(share.subjects, NO_LISTS, share.weights, lengths)
    return point_scores(formula, scoring, k, np.zeros(len(share.subjects.copies), bool))


def score_with_reverse(
    formula: int, share: Share, k_distances: np.ndarray, mean_reverse: float, *admirers: Admirers
) -> np.ndarray:
    """INFLO's or FINFLO's scores of own points. Each admirer is numbered after the guests."""
    lists, _, copies = share.subjects
    n, n_known = len(copies), len(share.weights)
    wanted = np.arange(n_known) < n
    if formula == FINFLO:
        counts = np.zeros(n_known, np.int64)
        add_reverse_counts(lists, share.weights[:n], counts)
        for group in admirers:
            np.add.at(counts, group.targets, group.weights)
        wanted[:n] = counts[:n] + copies < mean_reverse
    parts = [Edges(*one_way_entries(lists, np.where(wanted, k_distances, np.inf), 0))]
    for group in admirers:
        parts.append(Edges(group.targets, n_known + np.arange(len(group.targets)), group.distances))
        n_known += len(group.targets)
    weights = np.concatenate([share.weights, *(group.weights for group in admirers)])
    k_distances = np.concatenate([k_distances, *(group.k_distances for group in admirers)])
    subjects = share.subjects._replace(k_distances=k_distances)
    lengths = k_distances if formula == INFLO else finflo_lengths(k_distances)
    return point_scores(
        formula, Scoring(subjects, _lists_of(n, *parts), weights, lengths), 0, wanted[:n]
    )


def mean_of(n_rows: int, *totals: float) -> float:
    return sum(totals) / n_rows

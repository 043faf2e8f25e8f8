"""Tasks that carry blocks of rows to the partitions of space, and their scores back."""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.search.cells import Cells, cells_of
from fastoutlier._kernels.search.copies import distinct_rows
from fastoutlier._kernels.search.lists import group_by
from fastoutlier._parallel import SERIAL
from fastoutlier._round_off import round_off_between, slack_of, snap
from fastoutlier._validation import check_rows
from fastoutlier.space.collapse import collapse
from fastoutlier.space.metric import Metric
from fastoutlier.space.sampling import spaced
from fastoutlier.space.training import TrainingSet

# The client gets this much of each block: enough to balance the cells within a few percent.
_SAMPLE_ROWS, _SAMPLE_VALUES = 2048, 2**16


class Piece(NamedTuple):
    """Distinct points, and how many rows each stands for."""

    points: np.ndarray
    weights: np.ndarray
    slack: float  # the round-off of the rows' own type


def read_block(rows: Any, first_row: int, metric: Metric) -> tuple[Piece, np.ndarray]:
    """Check rows and collapse their copies, so that a common row burdens no partition.

    Returns the points, and which of them each row is.
    """
    try:
        X = metric.prepare(checked := check_rows(rows))
    except ValueError as error:
        raise ValueError(f"Counting from row {first_row:,}: {error}") from None
    points, point_of_row = distinct_rows(X, np.arange(len(X)))
    return Piece(points.copy(), np.bincount(point_of_row), slack_of(checked.dtype)), point_of_row


def sample_block(
    block: tuple[Piece, np.ndarray], block_rows: int, k: int
) -> tuple[np.ndarray, int]:
    """A sample in proportion to the block's distinct points, and their number."""
    points = block[0].points
    most = min(_SAMPLE_ROWS, _SAMPLE_VALUES // points.shape[1], block_rows // 16)
    share = max(most, 2 * (k + 1)) / block_rows
    return points[spaced(len(points), 1 + int(share * len(points)))], len(points)


def deal_block(block: tuple[Piece, np.ndarray], cells: Cells) -> list[Any]:
    """One piece for each cell; then, for each row, its place in the pieces laid end to end."""
    (points, weights, slack), point_of_row = block
    order, starts = group_by(cells_of(cells, points), len(cells.boxes))
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order))
    pieces = [Piece(points[part], weights[part], slack) for part in np.split(order, starts[1:-1])]
    return [*pieces, places[point_of_row]]


def distinct_points(X: np.ndarray, metric: Metric, slack: float) -> TrainingSet:
    """Of rows that are already prepared."""
    metric.equalize(X := snap(X, round_off_between(X, slack)) if metric.keeps_rows else X)
    return TrainingSet.of_collapsed(metric, collapse(X, SERIAL), slack)


class Partition(NamedTuple):
    """All the points of one cell."""

    training: TrainingSet
    points: np.ndarray  # the training set's own, here so that Dask can weigh the partition
    weights: np.ndarray


def join_pieces(metric: Metric, *pieces: Piece) -> tuple[Partition, list[np.ndarray]]:
    """The partition, and its numbers for the points of each piece."""
    points = np.concatenate([piece.points for piece in pieces])
    numbers = (training := distinct_points(points, metric, pieces[0].slack)).point_of_row
    weights = np.bincount(numbers, np.concatenate([piece.weights for piece in pieces]))
    edges = np.cumsum([len(piece.points) for piece in pieces])
    partition = Partition(training, training.points, weights.astype(np.int64))
    return partition, np.split(numbers, edges[:-1])


def deal_scores(scores: np.ndarray, numbers: list[np.ndarray]) -> list[np.ndarray]:
    """A partition's scores, piece by piece."""
    return [scores[part] for part in numbers]


def join_scores(places: np.ndarray, *pieces: np.ndarray) -> np.ndarray:
    """A block's scores, row by row."""
    return np.concatenate(pieces)[places]

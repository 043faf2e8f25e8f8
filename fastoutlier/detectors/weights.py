"""Whole-number weights, and how the given rows map to those that a model holds."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fastoutlier._memory import require_memory
from fastoutlier._validation import MAX_ROWS
from fastoutlier.graph.neighbor_graph import NeighborGraph
from fastoutlier.space.training import TrainingSet


def check_weights(given: Any, name: str = "sample_weight") -> np.ndarray:
    """The weights as a new array of int64."""
    values = np.asarray(given)
    if values.ndim != 1 or values.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold one whole number for each row.")
    try:
        values = values.astype(np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, and no gaps.") from None
    if (bad := ~(np.isfinite(values) & (values >= 0) & (values == np.floor(values)))).any():
        raise ValueError(
            f"{name} counts copies of a row, so it must hold whole numbers from 0 up; "
            f"got {values[bad][0]:g} at position {bad.argmax()}. Scale and round the weights."
        )
    if not 2 <= (total := values.sum()) <= MAX_ROWS:
        problem = f"sums to {total:,.0f}" if total else "is zero for every row"
        raise ValueError(f"{name} {problem}, but a fit takes from 2 samples to {MAX_ROWS:,}.")
    return values.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Weights:
    """A model holds a row once if it `carries` the counts, and else once for each count."""

    counts: np.ndarray
    carries: bool

    @cached_property
    def rows(self) -> np.ndarray:
        """The given row behind each of the model's."""
        return np.repeat(
            np.arange(len(self.counts)), self.counts > 0 if self.carries else self.counts
        )

    @property
    def carried(self) -> np.ndarray | None:
        """The count of each of the model's rows, unless all are 1."""
        return self.counts[self.rows] if self.carries else None

    def rows_among(self, n_rows: int, row_bytes: int) -> np.ndarray:
        """`rows`, once they are known to fit a table of this size, and the memory."""
        if n_rows != len(self.counts):
            raise ValueError(f"sample_weight has {len(self.counts):,} entries for {n_rows:,} rows.")
        if not self.carries:
            require_memory(
                (total := int(self.counts.sum())) * (row_bytes + 8),
                f"Repeating the rows to {total:,}",
                "Lower the weights, or fit a graph detector such as LOF on an array.",
            )
        return self.rows

    def spread(self, scores: np.ndarray, left_out: np.ndarray) -> np.ndarray:
        """A score for each given row, from those of the model's rows and of the rows it lacks."""
        out = np.empty(len(self.counts))
        out[self.rows], out[self.counts == 0] = scores, left_out
        return out


def weigh(training: TrainingSet, counts: np.ndarray) -> None:
    """Let each row count that many times."""
    training.weights = np.bincount(training.point_of_row, counts).astype(np.int64)


def weighted_graph(graph: NeighborGraph, weights: Weights | None) -> NeighborGraph:
    """The lists are of distinct points, so weights change none of them."""
    if weights is None or (counts := weights.carried) is None:
        return graph
    training = object.__new__(TrainingSet)  # the graph may be the user's, so it stays as it is
    vars(training).update(vars(graph.training), structures=copy(graph.training.structures))
    weigh(training, counts)
    rest = graph.n_neighbors, graph.feature_names, graph.estimated_recall
    return NeighborGraph(training, graph._lists, *rest)

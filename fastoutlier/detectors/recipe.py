"""AutoDetector's scores for cells."""

from typing import Annotated, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.small_tiles import manhattan_blocks, pad_points
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier.detectors.auto_space import FARTHEST, Space
from fastoutlier.detectors.state import TINY, Within
from fastoutlier.explanation import blend_shares, column_shares, nearest_other_rows, usual_values
from fastoutlier.neighbors.sampling import sample_by_value
from fastoutlier.neighbors.training import TrainingSet

# Half as many references lose little, so large tables take the speed.
_REFERENCES, _FEWER_REFERENCES, _MANY_ROWS = 1024, 512, 100_000
_NEAR = 12
_WIDE_DIVISOR = 6
_USUAL_QUANTILE = 0.9
# A cluster counts as no tighter than this share of the usual wide distance.
_TIGHTEST = 0.01
# Modest local ratios are mostly noise, so ratios are divided by this much more, then squared.
_LOCAL_HANDICAP = 1.5
_FENCE_WIDTH = 1.25
_STEPS_PER_TASK = 1 << 27


class AutoState(NamedTuple):
    space: Space
    rows: Annotated[np.ndarray, Within(-FARTHEST, FARTHEST, ("n", "columns"))]
    scores: Annotated[np.ndarray, Within(shape=("n",))]
    references: Annotated[np.ndarray, Within(-FARTHEST, FARTHEST, ("m", "columns"))]
    spacings: Annotated[np.ndarray, Within(0, FARTHEST, ("m",))]
    near: Annotated[int, Within(1, lambda known: known.m // 2 * (known.m <= known.n))]
    wide: Annotated[int, Within(lambda known: known.near, lambda known: known.m // 2)]
    usual_distance: Annotated[float, Within(TINY)]
    usual_ratio: Annotated[float, Within(1)]

    def combine(self, wide: np.ndarray, near: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        local = _local_ratios(near, spacing, self.usual_distance) / self.usual_ratio
        return np.sqrt(np.hypot((wide / self.usual_distance) ** 2, (local**2) ** 2))


class Recipe:
    def __init__(
        self,
        cells: np.ndarray,
        is_category: np.ndarray,
        seed: int,
        clean_history: bool,
        workers: Workers,
    ) -> None:
        self.cells, self.is_category, self.random_state = cells, is_category, seed
        self.fills = np.nan_to_num(np.ma.median(np.ma.masked_invalid(cells), axis=0).filled(0))
        self._state = self._fit_rows(self._filled(cells), workers)

    def _filled(self, cells: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(cells), self.fills, cells)

    def scores(self, cells: np.ndarray, workers: Workers) -> np.ndarray:
        return self._score_rows(self._filled(cells), workers)

    def explain(self, cells: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        shares, rows, distances = self._explain_rows(self._filled(cells), max(count, 12), workers)
        expected = usual_values(self.cells, rows[:, :12], self.is_category)
        return shares, expected, rows[:, :count], distances[:, :count]

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> AutoState:
        require_memory(
            8 * X.size + len(X) * (80 + 16 * workers.threads) + 48 * X[:_REFERENCES].size,
            f"Scoring {len(X):,} rows of {X.shape[1]:,} columns",
            "Fit on a sample, and score the other rows with score_samples.",
        )
        count = _REFERENCES if len(X) <= _MANY_ROWS else _FEWER_REFERENCES
        chosen = sample_by_value(X, count, check_random_state(self.random_state))
        space = Space.of(X, X[chosen], workers)
        rows = space.embed(X, workers)
        near = min(_NEAR, max(len(chosen) // 3, 1))
        wide = max(len(chosen) // _WIDE_DIVISOR, near)
        spacings = _spacings(rows[chosen], near, workers._replace(progress=False))
        lines = _measure(rows, rows[chosen], spacings, near, wide, workers)
        remote, close, spacing = lines[:, chosen]
        # The mean steps in where nine rows in ten are copies, and 1 where all are.
        distance = max(_usual(remote), float(remote.mean())) or 1.0
        ratio = max(_usual(_local_ratios(close, spacing, distance)), 1.0) * _LOCAL_HANDICAP
        state = AutoState(space, rows, remote, rows[chosen], spacings, near, wide, distance, ratio)
        return state._replace(scores=state.combine(*lines))

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        state, rows = self._state, self._state.space.embed(X, workers)
        lines = _measure(rows, state.references, state.spacings, state.near, state.wide, workers)
        return state.combine(*lines)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        state, rows = self._state, self._state.space.embed(X, workers)
        # Scoring needs no index over the training rows, so the model keeps none.
        training = TrainingSet.of(state.rows, "manhattan", workers)
        references = TrainingSet.of(state.references, "manhattan", workers._replace(progress=False))
        # The nearest rows alone would miss what sets a whole group of outliers apart.
        shares = column_shares(references, rows, state.wide, workers)
        shares += column_shares(training, rows, state.near, workers)
        return blend_shares(shares), *nearest_other_rows(training, rows, count, workers)


def _local_ratios(near: np.ndarray, spacing: np.ndarray, usual_distance: float) -> np.ndarray:
    return near / (spacing + _TIGHTEST * usual_distance)


def _measure(
    rows: np.ndarray,
    references: np.ndarray,
    spacings: np.ndarray,
    near: int,
    wide: int,
    workers: Workers,
) -> np.ndarray:
    """The three lines of `reference_distances`."""
    blocks = manhattan_blocks(references)
    line = pad_points(spacings[:, None]).reshape(1, -1)
    parts = workers.over_ranges(
        lambda a, b: reference_distances(rows[a:b], blocks, len(references), line, near, wide),
        len(rows),
        max(16, _STEPS_PER_TASK // (len(references) * (rows.shape[1] + 32))),
        "Scoring",
    )
    return np.concatenate(parts, axis=1)


def _spacings(references: np.ndarray, near: int, workers: Workers) -> np.ndarray:
    """Each reference's mean distance to the nearest distinct ones: copies are no cluster."""
    points, point_of_row = np.unique(references, axis=0, return_inverse=True)
    if len(points) == 1:
        return np.zeros(len(references))
    k = min(near, len(points) - 1)
    return _measure(points, points, np.zeros(len(points)), k, k, workers)[0, point_of_row.ravel()]


def _usual(values: np.ndarray) -> float:
    return float(np.quantile(values, _USUAL_QUANTILE))

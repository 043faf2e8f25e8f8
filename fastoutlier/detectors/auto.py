"""The default detector: nothing to tune, and linear in the number of rows."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.small_tiles import manhattan_blocks, pad_points
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier.detectors.auto_space import FARTHEST, Space
from fastoutlier.detectors.base import Detector, rows_of
from fastoutlier.detectors.state import TINY, Within
from fastoutlier.detectors.thresholds import robust_fence
from fastoutlier.explanation import blend_shares, column_shares, nearest_other_rows
from fastoutlier.neighbors.graph import NeighborGraph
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


@dataclass(repr=False, eq=False, kw_only=True)
class AutoDetector(Detector):
    """A detector with nothing to tune. It scales the columns itself.

    Every row is compared with up to 1,024 reference rows in two ways. Its mean distance to the
    nearest sixth of them finds remote rows, alone or in groups. Its mean distance to the nearest
    12, over their own spacing, finds rows just outside a tight cluster. The score is a smooth
    maximum of the two, and is about 1 or less for nine rows in ten.

    Parameters
    ----------
    random_state : seeds the choice of references among more than 1,024 rows. The order of the rows
        plays no part. None draws anew at each fit.
    threshold, contamination, n_jobs, progress : as in `LOF`. The default threshold is a robust
        fence over the scores.
    """

    random_state: int | np.random.RandomState | None = 0

    _State = AutoState

    def _default_threshold(self, scores: np.ndarray) -> float:
        # The usual fence is too wide for these scores, but holds where outliers pass a tenth.
        if (fence := robust_fence(scores)) == 0:
            return fence
        middle, usual = np.quantile(scores[scores > 0], [0.5, _USUAL_QUANTILE])
        return min(fence, float(usual + _FENCE_WIDTH * (usual - middle)) * TIE)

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

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> AutoState:
        return self._fit_rows(rows_of(graph, self, takes_cosine=False), workers)

    def _adopt(self, state: AutoState) -> np.ndarray:
        self._state = state
        return state.scores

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

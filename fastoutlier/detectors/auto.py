"""The default detector: nothing to tune, and linear in the number of rows."""

import numpy as np
from sklearn.utils import check_random_state

from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.small_tiles import manhattan_blocks, pad_points
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier.detectors.auto_space import Space
from fastoutlier.detectors.base import Detector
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

    def __init__(
        self,
        *,
        random_state: int | np.random.RandomState | None = 0,
        threshold: float | None = None,
        contamination: float | str = "auto",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.random_state = random_state
        self.threshold = threshold
        self.contamination = contamination
        self.n_jobs = n_jobs
        self.progress = progress

    def _default_threshold(self, scores: np.ndarray) -> float:
        # The usual fence is too wide for these scores, but holds where outliers pass a tenth.
        if (fence := robust_fence(scores)) == 0:
            return fence
        middle, usual = np.quantile(scores[scores > 0], [0.5, _USUAL_QUANTILE])
        return min(fence, float(usual + _FENCE_WIDTH * (usual - middle)) * TIE)

    def _fit_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        require_memory(
            8 * X.size + len(X) * (80 + 16 * workers.threads) + 48 * X[:_REFERENCES].size,
            f"Scoring {len(X):,} rows of {X.shape[1]:,} columns",
            "Fit on a sample, and score the other rows with score_samples.",
        )
        count = _REFERENCES if len(X) <= _MANY_ROWS else _FEWER_REFERENCES
        chosen = sample_by_value(X, count, check_random_state(self.random_state))
        self._space = Space.of(X, X[chosen], workers)
        self._embedded = self._space.embed(X, workers)
        self._references = self._embedded[chosen]
        self._near = min(_NEAR, max(len(chosen) // 3, 1))
        self._wide = max(len(chosen) // _WIDE_DIVISOR, self._near)
        self._spacings = _spacings(self._references, self._near, workers._replace(progress=False))
        wide, near, spacing = self._measure(self._embedded, workers)
        # The mean steps in where nine rows in ten are copies, and 1 where all are.
        self._usual_distance = max(_usual(wide[chosen]), float(wide[chosen].mean())) or 1.0
        ratios = self._local_ratios(near[chosen], spacing[chosen])
        self._usual_ratio = max(_usual(ratios), 1.0) * _LOCAL_HANDICAP
        return self._combine(wide, near, spacing)

    def _fit_graph(self, graph: NeighborGraph, workers: Workers) -> np.ndarray:
        if graph.metric == "cosine":  # such a graph has lost the rows' lengths
            return super()._fit_graph(graph, workers)
        return self._fit_rows(graph.training.points[graph.training.point_of_row], workers)

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._combine(*self._measure(self._space.embed(X, workers), workers))

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        rows, quiet = self._space.embed(X, workers), workers._replace(progress=False)
        # Scoring needs no index over the training rows, so the model keeps none.
        training = TrainingSet.of(self._embedded, "manhattan", workers)
        references = TrainingSet.of(self._references, "manhattan", quiet)
        # The nearest rows alone would miss what sets a whole group of outliers apart.
        shares = column_shares(references, rows, self._wide, workers)
        shares += column_shares(training, rows, self._near, workers)
        return blend_shares(shares), *nearest_other_rows(training, rows, count, workers)

    def _measure(self, rows: np.ndarray, workers: Workers) -> np.ndarray:
        return _measure(rows, self._references, self._spacings, self._near, self._wide, workers)

    def _combine(self, wide: np.ndarray, near: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        remote = wide / self._usual_distance
        local = (self._local_ratios(near, spacing) / self._usual_ratio) ** 2
        return np.sqrt(np.hypot(remote**2, local**2))

    def _local_ratios(self, near: np.ndarray, spacing: np.ndarray) -> np.ndarray:
        return near / (spacing + _TIGHTEST * self._usual_distance)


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

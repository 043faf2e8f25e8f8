"""What is saved of each detector: its meaning, from which the search index is built anew."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fastoutlier
from fastoutlier._kernels.scores.density import finflo_lengths, is_pruned
from fastoutlier._kernels.search.distance import TIE
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.detectors.auto_space import Space
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.pcod import MAX_CLIQUE_SIZE
from fastoutlier.neighbors.exact import ExactIndex
from fastoutlier.neighbors.metrics import METRICS
from fastoutlier.neighbors.training import TrainingSet
from fastoutlier.persistence.record import FINITE, Record, Tree

_TINY = 5e-324
# Far beyond AutoDetector's own values, and far short of an overflow in its sums.
_LARGEST_EMBEDDED = 1e30


def pack_unfitted(detector: Any) -> Tree:
    """A detector's kind and parameters."""
    kind = type(detector).__name__
    if kind not in FORMATS or type(detector) is not getattr(fastoutlier, kind):
        raise TypeError(f"A {kind} can't be saved: only fastoutlier's own detectors can.")
    parameters = detector.get_params(deep=False)
    if parameters.get("estimator") is not None:
        parameters["estimator"] = pack_unfitted(parameters["estimator"])
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None  # it matters only to another fit
    return {"kind": kind, "parameters": parameters}


def unpack_unfitted(saved: Record) -> Any:
    detector = getattr(fastoutlier, saved.text("kind", FORMATS))()
    parameters = saved.record("parameters")
    detector.set_params(**parameters.scalars(detector.get_params(), apart_from="estimator"))
    if parameters.has("estimator"):
        detector.estimator = unpack_unfitted(parameters.record("estimator"))
    return detector


def pack_detector(detector: Detector) -> Tree:
    tree = pack_unfitted(detector)
    if not detector.__sklearn_is_fitted__():
        raise ValueError(f"This {tree['kind']} is not fitted yet. Call fit before save.")
    names = getattr(detector, "feature_names_in_", None)
    return tree | {
        "n_features": detector.n_features_in_,
        "feature_names": None if names is None else list(names),
        "threshold": detector.threshold_,
        **FORMATS[tree["kind"]].pack(detector),
    }


def unpack_detector(saved: Record) -> Any:
    detector = unpack_unfitted(saved)
    detector.n_features_in_ = saved.integer("n_features", 1)
    if (names := unpack_names(saved, detector.n_features_in_)) is not None:
        detector.feature_names_in_ = names
    detector.outlier_scores_ = FORMATS[saved.text("kind")].unpack(detector, saved)
    detector.threshold_ = saved.number("threshold")
    detector.offset_ = -detector.threshold_
    detector.labels_ = detector._label(detector.outlier_scores_)
    return detector


def unpack_names(saved: Record, width: int) -> np.ndarray | None:
    if not saved.has("feature_names"):
        return None
    names = saved.texts("feature_names", distinct=False)
    saved.require(len(names) == width, "has the wrong length", "feature_names")
    return np.array(names, dtype=object)


def _pack_training(detector: Any) -> Tree:
    training = detector._training
    return {
        "metric": training.metric,
        "points": training.points,
        "point_of_row": training.point_of_row.astype(np.int32, copy=False),
    }


def _unpack_training(detector: Any, saved: Record) -> tuple[int, int]:
    """Give the detector its training set, and return the numbers of points and of rows."""
    metric = saved.text("metric", METRICS)
    points = _checked_points(saved, detector.n_features_in_, metric)
    point_of_row = saved.array("point_of_row", np.int32, (None,), 0, len(points) - 1)
    weights = np.bincount(point_of_row, minlength=len(points))
    saved.require(len(point_of_row) > 1 and weights.all(), "leaves a point out", "point_of_row")
    detector._training = TrainingSet(ExactIndex(points, metric), point_of_row, weights)
    return len(points), len(point_of_row)


def _checked_points(saved: Record, width: int, metric: str) -> np.ndarray:
    limit = 1 + 1e-9 if metric == "cosine" else LARGEST_VALUE
    points = saved.array("points", np.float64, (None, width), -limit, limit)
    saved.require(len(points) and _are_distinct(points), "is empty or holds copies", "points")
    if metric == "cosine":
        squares = np.einsum("ij,ij->i", points, points)
        saved.require(np.abs(squares - 1).max() < 1e-9, "is not of unit length", "points")
    return points


def _are_distinct(points: np.ndarray) -> bool:
    # Sorting whole rows is slow, so only rows that share a hash are compared.
    factors = np.random.default_rng(0).integers(0, 2**63, points.shape[1], np.uint64) | np.uint64(1)
    hashes = (points + 0.0).view(np.uint64).byteswap(inplace=True) @ factors
    _, group, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    suspects = points[sizes[group] > 1]
    return len(np.unique(suspects, axis=0)) == len(suspects)


def _per_point(detector: Any, saved: Record, name: str, high: float = FINITE) -> np.ndarray:
    return saved.array(name, np.float64, (len(detector._training.points),), 0, high)


def _pack_graph(detector: Any) -> Tree:
    return _pack_training(detector) | {
        "k": detector.n_neighbors_,
        "estimated_recall": detector.estimated_recall_,
        "k_distances": detector._k_distances,
        "point_scores": detector._point_scores,
    }


def _unpack_graph(detector: Any, saved: Record, counts_copies: bool = False) -> np.ndarray:
    n_points, n_rows = _unpack_training(detector, saved)
    most = (n_rows if counts_copies else n_points) - 1
    detector.n_neighbors_ = saved.integer("k", min(1, most), most)
    detector.estimated_recall_ = saved.number("estimated_recall", 0, 1)
    detector._k_distances = _per_point(detector, saved, "k_distances", FINITE / 2)
    positive = n_points == 1 or detector._k_distances.all()
    saved.require(positive, "holds a zero", "k_distances")
    detector._reaches = detector._k_distances * TIE
    detector._point_scores = _per_point(detector, saved, "point_scores")
    return detector._point_scores[detector._training.point_of_row]


def _pack_lof(detector: Any) -> Tree:
    return _pack_graph(detector) | {"mean_reaches": detector._mean_reaches}


def _unpack_lof(detector: Any, saved: Record) -> np.ndarray:
    scores = _unpack_graph(detector, saved)
    detector._mean_reaches = _per_point(detector, saved, "mean_reaches")
    positive = len(detector._mean_reaches) == 1 or detector._mean_reaches.all()
    saved.require(positive, "holds a zero", "mean_reaches")
    return scores


def _pack_knn(detector: Any) -> Tree:
    return _pack_graph(detector) | {"method": "mean" if detector._mean else "kth"}


def _unpack_knn(detector: Any, saved: Record) -> np.ndarray:
    detector._mean = saved.text("method", ("kth", "mean")) == "mean"
    return _unpack_graph(detector, saved, counts_copies=True)


def _pack_odin(detector: Any) -> Tree:
    return _pack_graph(detector) | {"reverse_counts": detector.reverse_counts_}


def _unpack_odin(detector: Any, saved: Record) -> np.ndarray:
    scores = _unpack_graph(detector, saved)
    detector.reverse_counts_ = saved.array("reverse_counts", np.int64, scores.shape, 0, len(scores))
    return scores


def _pack_finflo(detector: Any) -> Tree:
    return _pack_odin(detector) | {"centroid_factors": detector.centroid_factors_}


def _unpack_finflo(detector: Any, saved: Record) -> np.ndarray:
    scores = _unpack_odin(detector, saved)
    detector.centroid_factors_ = saved.array(
        "centroid_factors", np.float64, scores.shape, 0, np.inf
    )
    detector.pruned_ = is_pruned(detector.centroid_factors_)
    detector._mean_reverse_count = float(detector.reverse_counts_.mean())
    detector._lengths = finflo_lengths(detector._k_distances)
    return scores


def _pack_pcod(detector: Any) -> Tree:
    return _pack_training(detector) | {
        "clique_size": detector.min_clique_size_,
        "relative": detector._relative,
        "spreads": detector._spreads,
        "floors": detector._floors,
        "point_scores": detector._point_scores,
    }


def _unpack_pcod(detector: Any, saved: Record) -> np.ndarray:
    n_points, n_rows = _unpack_training(detector, saved)
    detector.min_clique_size_ = saved.integer("clique_size", 2, min(MAX_CLIQUE_SIZE, n_rows))
    detector._relative = saved.flag("relative")
    widest = np.inf if n_points == 1 else FINITE
    detector._spreads = saved.array("spreads", np.float64, (n_points,), _TINY, widest)
    detector._floors = _per_point(detector, saved, "floors")
    detector._point_scores = _per_point(detector, saved, "point_scores")
    return detector._point_scores[detector._training.point_of_row]


def _pack_bagging(detector: Any) -> Tree:
    members = zip(detector.estimators_, detector.estimators_features_, strict=True)
    return _pack_training(detector) | {
        "combination": detector._combination,
        "members": [
            {"columns": columns.astype(np.int64), "detector": pack_detector(member)}
            for member, columns in members
        ],
    }


def _unpack_bagging(detector: Any, saved: Record) -> np.ndarray:
    _, n_rows = _unpack_training(detector, saved)
    detector._combination = saved.text("combination", ("mean", "max"))
    detector.estimators_, detector.estimators_features_ = [], []
    for part in saved.records("members"):
        member = unpack_detector(part.record("detector"))
        part.require(len(member.outlier_scores_) == n_rows, "was fitted on other rows")
        shape, last = (member.n_features_in_,), detector.n_features_in_ - 1
        detector.estimators_features_.append(part.array("columns", np.int64, shape, 0, last))
        detector.estimators_.append(member)
    saved.require(detector.estimators_, "is empty", "members")
    return detector._combine([member.outlier_scores_ for member in detector.estimators_])


def _pack_auto(detector: Any) -> Tree:
    space = detector._space
    return {
        "centres": space.centers,
        "scales": space.scales,
        "surprise": space.surprise,
        "axes": space.axes,
        "shrinks": space.shrinks,
        "rows": detector._embedded,
        "scores": detector.outlier_scores_,
        "references": detector._references,
        "spacings": detector._spacings,
        "near": detector._near,
        "wide": detector._wide,
        "usual_distance": detector._usual_distance,
        "usual_ratio": detector._usual_ratio,
    }


def _unpack_auto(detector: Any, saved: Record) -> np.ndarray:
    width, limit = detector.n_features_in_, _LARGEST_EMBEDDED
    axes = saved.array("axes", np.float64, (None, width), -2, 2)
    saved.require(len(axes), "is empty", "axes")
    detector._space = Space(
        saved.array("centres", np.float64, (width,), -LARGEST_VALUE, LARGEST_VALUE),
        saved.array("scales", np.float64, (width,), 0),
        saved.number("surprise", 0, limit),
        axes,
        saved.array("shrinks", np.float64, (len(axes),), -1, 0),
    )
    scores = saved.array("scores", np.float64, (None,), 0)
    detector._embedded = saved.array("rows", np.float64, (len(scores), width), -limit, limit)
    detector._references = saved.array("references", np.float64, (None, width), -limit, limit)
    n = len(detector._references)
    saved.require(2 <= n <= len(scores), "has the wrong length", "references")
    detector._spacings = saved.array("spacings", np.float64, (n,), 0, limit)
    detector._near = saved.integer("near", 1, n // 2)
    detector._wide = saved.integer("wide", detector._near, n // 2)
    detector._usual_distance = saved.number("usual_distance", _TINY)
    detector._usual_ratio = saved.number("usual_ratio", 1)
    return scores


class _Format(NamedTuple):
    """`unpack` sets a detector's own state, and returns its training rows' scores."""

    pack: Callable[[Any], Tree]
    unpack: Callable[[Any, Record], np.ndarray]


FORMATS = {
    "LOF": _Format(_pack_lof, _unpack_lof),
    "INFLO": _Format(_pack_graph, _unpack_graph),
    "FINFLO": _Format(_pack_finflo, _unpack_finflo),
    "KNN": _Format(_pack_knn, _unpack_knn),
    "ODIN": _Format(_pack_odin, _unpack_odin),
    "ABOD": _Format(_pack_graph, _unpack_graph),
    "PCOD": _Format(_pack_pcod, _unpack_pcod),
    "FeatureBagging": _Format(_pack_bagging, _unpack_bagging),
    "AutoDetector": _Format(_pack_auto, _unpack_auto),
}

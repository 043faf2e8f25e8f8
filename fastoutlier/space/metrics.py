"""The metrics by their names, which are scikit-learn's."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fastoutlier._kernels.search.distance import (
    CHEBYSHEV,
    COSINE,
    EUCLIDEAN,
    HAVERSINE,
    MANHATTAN,
    UNCOMPILED,
)
from fastoutlier._validation import check_choice
from fastoutlier.space.angles import Correlation, Cosine
from fastoutlier.space.metric import SPARSE_METRICS, Metric
from fastoutlier.space.pairwise import Boolean, Pairwise, WithGaps
from fastoutlier.space.places import Haversine
from fastoutlier.space.precomputed import Precomputed
from fastoutlier.space.stretched import Mahalanobis, Standardised, Weighted

# The default is an object of its own, so that `is` tells it from a "euclidean" that was chosen.
DEFAULT_METRIC = "".join(["euclid", "ean"])

_ALL = (
    Metric("euclidean", EUCLIDEAN),
    Metric("manhattan", MANHATTAN),
    Metric("chebyshev", CHEBYSHEV),
    Cosine("cosine", COSINE),
    Correlation("correlation", COSINE),
    Haversine("haversine", HAVERSINE),
    Standardised("seuclidean", EUCLIDEAN),
    Mahalanobis("mahalanobis", EUCLIDEAN),
    Precomputed("precomputed", UNCOMPILED),
    WithGaps("nan_euclidean", UNCOMPILED),
    *(Pairwise(name, UNCOMPILED) for name in ("braycurtis", "canberra", "sqeuclidean")),
    *(Pairwise(name, UNCOMPILED) for name in ("hamming", "minkowski")),
    *(Boolean(name, UNCOMPILED) for name in ("dice", "jaccard", "rogerstanimoto")),
    *(Boolean(name, UNCOMPILED) for name in ("russellrao", "sokalsneath", "yule")),
)
METRICS = {metric.name: metric for metric in _ALL}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "sokalmichener": "rogerstanimoto",
}
_OF_POWER = {1.0: METRICS["manhattan"], 2.0: METRICS["euclidean"], np.inf: METRICS["chebyshev"]}


def metric_for(name: Any, p: Any = 2, params: Any = None) -> Metric:
    """The record for scikit-learn's `metric`, `p` and `metric_params`, which it checks."""
    if params is not None and not isinstance(params, dict):
        raise ValueError(f"metric_params must be a dictionary or None; got {params!r}.")
    params = {key: value for key, value in (params or {}).items() if value is not None}
    if isinstance(name, str) and name == "pyfunc" and callable(params.get("func")):
        name = params.pop("func")
    if callable(name):
        return Pairwise(name, UNCOMPILED, params)
    name = "minkowski" if name is DEFAULT_METRIC else name
    check_choice("metric", name, (*METRICS, *_ALIASES))
    metric = METRICS[_ALIASES.get(name, name)]
    if metric.name == "minkowski":
        metric, params = _minkowski(params.pop("p", p), params)
    if metric.takes is not None and (unknown := params.keys() - set(metric.takes)):
        raise ValueError(f"metric_params holds {min(unknown)!r}, which {metric.name} doesn't take.")
    return replace(metric, params=params) if params else metric


def _minkowski(p: Any, params: dict[str, Any]) -> tuple[Metric, dict[str, Any]]:
    if isinstance(p, bool) or not (isinstance(p, Real) and float(p) > 0):
        raise ValueError(f"p must be a positive number; got {p!r}.")
    if (norm := _OF_POWER.get(p := float(p))) is None:
        return METRICS["minkowski"], params | {"p": p}
    return (
        (Weighted("minkowski", norm.code), params | {"p": p}) if "w" in params else (norm, params)
    )


def with_metric_tags(tags: Any, name: Any) -> Any:
    """An estimator's tags, with the kinds of input that a metric of this name takes."""
    if isinstance(name, str) and name in METRICS:
        for tag in METRICS[name].input_tags:
            setattr(tags.input_tags, tag, True)
    tags.input_tags.sparse |= isinstance(name, str) and (
        name in SPARSE_METRICS or name == "minkowski"
    )
    return tags

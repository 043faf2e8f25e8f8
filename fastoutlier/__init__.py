"""Fast, exact neighbour-based outlier detection."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without Numba or scikit-learn.
_MODULE_OF: dict[str, str] = {
    "maximal_cliques": "cliques",
    "count_maximal_cliques": "cliques",
    "maximum_clique": "cliques",
    "FINFLO": "detectors.finflo",
    "INFLO": "detectors.inflo",
    "KNN": "detectors.knn",
    "LOF": "detectors.lof",
    "PCOD": "detectors.pcod",
    "ODIN": "detectors.odin",
    "ABOD": "detectors.abod",
    "FeatureBagging": "detectors.feature_bagging",
    "AutoDetector": "detectors.auto",
    "Explanation": "detectors.explanation",
    "NeighborGraph": "neighbors.graph",
    "SlidingWindow": "streaming",
    "knn_graph": "neighbors.graph",
    "load": "persistence",
    "save": "persistence",
    "FlowDetector": "flows.detector",
    "FlowWarning": "flows.detector",
    "incidents": "flows.alarms",
    "KNNFS": "flows.knnfs",
    "kl_neighbors": "flows.divergence",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'fastoutlier' has no attribute {name!r}")
    return getattr(import_module(f"fastoutlier.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""The metrics by name."""

from fastoutlier._kernels.search.distance import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN
from fastoutlier._validation import check_choice
from fastoutlier.space.angles import Cosine
from fastoutlier.space.metric import Metric

METRICS = {
    "euclidean": Metric("euclidean", EUCLIDEAN),
    "manhattan": Metric("manhattan", MANHATTAN),
    "chebyshev": Metric("chebyshev", CHEBYSHEV),
    "cosine": Cosine("cosine", COSINE),
}


def metric_for(name: str) -> Metric:
    check_choice("metric", name, METRICS)
    return METRICS[name]

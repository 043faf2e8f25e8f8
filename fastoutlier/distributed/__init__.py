"""Scores Dask arrays on a `dask.distributed` cluster. Needs the `dask` extra.

1. Each block collapses its copies and sends a sample, from which the client cuts space into cells.
2. Points move to their cell's partition, which searches itself. That bounds every k-distance.
3. A point goes only to the partitions within that bound, and their answers are merged with ties.
4. Partitions exchange what the score reads of the points along their borders.
5. Scores travel back to the rows' own chunks.
"""

import copy
import math
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

try:
    import dask.array as da
    from dask import delayed
    from distributed import Client, get_client
except ImportError as error:
    raise ImportError(
        'fastoutlier.distributed needs Dask: run pip install ".[dask]" in a clone.'
    ) from error

from fastoutlier._validation import check_count
from fastoutlier.detectors.graph_detector import exact_score_of
from fastoutlier.detectors.thresholds import Verdict, check_threshold_settings, choose_threshold
from fastoutlier.distributed.result import ClusterArray
from fastoutlier.distributed.scheduling import Submission, Traffic

__all__ = ["Traffic", "outlier_scores", "score_samples", "thresholds"]

# Coordinates and neighbours in one partition, which then needs some hundreds of megabytes.
_PARTITION_VALUES = 2**24
_PARTITIONS_PER_THREAD = 2
# Every block sends a piece to every partition, so tasks grow with the square of their number.
# Past a few partitions, more are made only while a piece keeps this many rows.
_FEW_PARTITIONS, _PIECE_ROWS = 4, 2000
MAX_PARTITIONS = 1000
_MOST_GATHERED = 2**24  # scores


def outlier_scores(
    detector: Any,
    X: da.Array,
    *,
    client: Client | None = None,
    partition_rows: int | None = None,
    return_traffic: bool = False,
) -> Any:
    """What `detector.fit(X).outlier_scores_` would be, as a Dask array chunked like X's rows.

    The call reads X and starts the work; the array's chunks stay on the workers.

    Parameters
    ----------
    detector : a graph detector, such as LOF. Only its settings are read.
    X : Dask array of shape (rows, columns), chunked in any way.
    client : the cluster's client; by default the current one. If it is another, compute what
        you derive from the scores with `.compute(scheduler=client)`.
    partition_rows : about how many rows a task holds; by default, set by X and the cluster.
    return_traffic : whether to return `(scores, Traffic)`.
    """
    score = exact_score_of(detector, "fastoutlier.distributed.outlier_scores")
    _check_array(X)
    client = client or _current_client()
    if np.isnan(X.shape).any():
        with client.as_current():
            X = X.copy().compute_chunk_sizes()
    if len(X) < 2 or not X.shape[1]:
        raise ValueError(f"X has shape {X.shape}, but at least 2 rows and 1 column are needed.")
    k = int(detector.n_neighbors)
    n_blocks = _count_blocks(X, k, partition_rows, client)
    edges = np.arange(n_blocks + 1) * len(X) // n_blocks
    blocks = X.rechunk((tuple(np.diff(edges).tolist()), -1), method="tasks")
    futures, traffic = Submission(client, clone(detector), score, blocks).scores()
    name = f"outlier-scores-{futures[0].key}"
    graph = {(name, i): future for i, future in enumerate(futures)}
    scores = da.Array(graph, name, blocks.chunks[:1], np.float64)
    scores = ClusterArray.of(scores.rechunk(X.chunks[:1], method="tasks"), client)
    return (scores, traffic) if return_traffic else scores


def thresholds(detector: Any, scores: da.Array) -> tuple[float, float]:
    """The `threshold_` and `clear_threshold_` of a fit whose scores `outlier_scores` gave.

    Past 16 million scores, they follow from evenly spaced ranks within each chunk.
    """
    check_threshold_settings(detector.threshold, detector.contamination)
    if not isinstance(scores, da.Array) or scores.ndim != 1 or not scores.size > 1:
        raise TypeError("scores must be the Dask array that outlier_scores returned.")
    step = math.ceil(scores.size / _MOST_GATHERED)
    sizes = tuple(math.ceil(size / step) for size in scores.chunks[0])
    ranks = scores.map_blocks(_spaced_ranks, step, chunks=(sizes,), meta=np.empty(0))
    if isinstance(scores, ClusterArray):
        ranks = ClusterArray.of(ranks, scores._client)
    gathered = ranks.compute()
    cut = choose_threshold(gathered, detector.threshold, detector.contamination)
    return cut, Verdict(gathered, cut).clear_threshold


def _spaced_ranks(scores: np.ndarray, step: int) -> np.ndarray:
    return np.sort(scores)[::-step]  # from the top, so that contamination=0 sees the highest


def score_samples(fitted: Any, X: da.Array) -> da.Array:
    """`fitted.score_samples(X)` as a lazy Dask array: minus the outlier score of each row.

    Each worker gets a copy of the detector as it is now, and runs one thread for each chunk.
    """
    _check_array(X)
    check_is_fitted(fitted)
    if X.shape[1] != fitted.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} columns, but the detector was fitted on {fitted.n_features_in_}."
        )
    model = copy.copy(fitted)
    model.n_jobs, model.progress = 1, False
    rows = X if X.numblocks[1] == 1 else X.rechunk({1: -1}, method="tasks")
    return rows.map_blocks(
        _score_chunk, delayed(model, traverse=False), drop_axis=1, meta=np.empty(0)
    )


def _score_chunk(rows: np.ndarray, model: Any, block_id: tuple[int] = (0,)) -> np.ndarray:
    try:
        return model.score_samples(rows) if len(rows) else np.empty(0)
    except ValueError as error:
        raise ValueError(f"In chunk {block_id[0]}: {error}") from error


def _check_array(X: Any) -> None:
    if not isinstance(X, da.Array):
        raise TypeError(
            f"X must be a Dask array, not {type(X).__name__}. Use dask.array.from_array(X), or a "
            "Dask frame's to_dask_array()."
        )
    if X.ndim != 2:
        raise ValueError(f"X must have the shape (rows, columns); got {X.shape}.")


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask client. Create one first: dask.distributed.Client() starts workers "
            "on this machine, and Client(address) joins a cluster."
        ) from None


def _count_blocks(X: da.Array, k: int, partition_rows: int | None, client: Client) -> int:
    """As many blocks as partitions are wanted."""
    if partition_rows is None:
        threads = max(sum(client.nthreads().values()), 1)
        for_memory = math.ceil(len(X) * (X.shape[1] + k) / _PARTITION_VALUES)
        for_balance = threads * max(math.ceil(for_memory / threads), _PARTITIONS_PER_THREAD)
        worth_a_task = max(math.isqrt(len(X) // _PIECE_ROWS), _FEW_PARTITIONS)
        count = min(max(for_memory, min(for_balance, worth_a_task)), MAX_PARTITIONS)
    else:
        count = math.ceil(len(X) / check_count("partition_rows", partition_rows))
    count = min(count, max(len(X) // (2 * k + 2), 1))
    if count > MAX_PARTITIONS:
        raise ValueError(
            f"partition_rows={partition_rows} makes {count:,} partitions; the limit is "
            f"{MAX_PARTITIONS:,}. Raise it to {math.ceil(len(X) / MAX_PARTITIONS):,} or more."
        )
    return count

import logging
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastoutlier
from fastoutlier import FINFLO, INFLO, LOF
from tests import naive
from tests.awkward import DETECTORS
from tests.round_off_cases import ROUND_OFF_CASES
from tests.space.test_places_and_zero_rows import DRAW
from tests.test_streaming import KINDS, stream

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

from fastoutlier._kernels.search.cells import cells_of, reached_cells  # noqa: E402
from fastoutlier.distributed import (  # noqa: E402
    _count_blocks,
    exchange,
    outlier_scores,
    score_samples,
    thresholds,
)
from fastoutlier.distributed.cells import cut_space  # noqa: E402
from fastoutlier.space.metrics import METRICS  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::tests.naive")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def X():
    """Clusters of different densities, far rows, and copies strewn over the whole array."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 3)) * rng.choice([0.05, 1, 6], (3000, 1))
    X[:20] *= 1000
    return rng.permutation(np.vstack([X, X[:300], np.tile(X[500], (400, 1))]))


def uneven(X):
    return da.from_array(X, chunks=((0, 1, 999, 0, 0, 40, len(X) - 1040, 0), (1, X.shape[1] - 1)))


@pytest.mark.parametrize("name", [*DETECTORS, "ABOD"])
def test_a_cluster_matches_one_machine(client, X, name):
    detector, rows = DETECTORS.get(name, fastoutlier.ABOD)(8), uneven(X)
    scores, traffic = outlier_scores(detector, rows, partition_rows=800, return_traffic=True)
    assert not hasattr(detector, "outlier_scores_")
    assert scores.chunks == rows.chunks[:1]
    assert_allclose(scores.compute(), detector.fit(X).outlier_scores_, rtol=1e-12, atol=1e-14)
    assert traffic.partitions == 5
    assert 0 < traffic.share_sent < min(traffic.copies_per_row, 0.8)


@pytest.mark.filterwarnings("ignore:n_neighbors=")
@settings(max_examples=12)
@given(
    name=st.sampled_from(list(DETECTORS)),
    metric=st.sampled_from(naive.METRICS),
    kind=st.sampled_from(KINDS),
    k=st.integers(1, 6),
    seed=st.integers(0, 10**6),
)
def test_scores_are_those_of_the_definition(client, name, metric, kind, k, seed):
    X = stream(kind, np.random.default_rng(seed), 300)
    scores = outlier_scores(DETECTORS[name](k, metric=metric), da.from_array(X, chunks=(70, -1)))
    assert_allclose(scores.compute(), naive.Model(X, k, metric).scores(name), rtol=1e-7)


@pytest.mark.parametrize("metric", naive.METRICS)
@pytest.mark.parametrize("kind", ["normal", "lattice", "huge", "tiny"])
def test_a_row_is_routed_to_the_cells_in_its_radius_and_no_others(metric, kind):
    rows = stream(kind, np.random.default_rng(0), 400)
    D, points = naive.distances(rows, rows, metric), METRICS[metric].prepare(rows)
    cells = cut_space(np.unique(points, axis=0), 7, 3, METRICS[metric])
    homes, radii = cells_of(cells, points), np.sort(D, axis=1)[:, 12].copy()
    assert (points >= cells.boxes[homes, 0]).all() and (points < cells.boxes[homes, 1]).all()
    assert (homes[:, None] == homes)[D == 0].all()
    out = np.empty((2, 7 * len(rows)), np.int32)
    count = reached_cells(METRICS[metric].code, cells, -1, points, radii, out)
    needed = {(homes[o], p) for p, o in np.argwhere(radii[:, None] >= D)}
    routed = set(zip(*out[:, :count], strict=True))
    assert needed <= routed
    for cell, p in routed:
        corner = np.clip(points[p], *cells.boxes[cell])
        if metric == "cosine":
            assert ((corner - points[p]) ** 2).sum() / 2 <= radii[p] * 1.001
        else:
            assert naive.distances([corner], [points[p]], metric) <= radii[p] * 1.001


@pytest.mark.parametrize("name", ["LOF", "FINFLO", "KNN mean", "COF"])
@pytest.mark.parametrize("rows", [[[1, 1]] * 60, [[0, 0], [3, 4]], [[0, 0], [1, 0], [5, 0]] * 20])
def test_few_distinct_points(client, name, rows):
    X = np.array(rows, np.uint8)
    with pytest.warns(UserWarning, match="n_neighbors=70"):
        scores = outlier_scores(DETECTORS[name](70), da.from_array(X, chunks=7))
    assert_allclose(scores.compute(), naive.Model(X, 70).scores(name))


@pytest.mark.parametrize(
    ("rows", "threads", "partitions"),
    [(50, 2, 1), (10**4, 2, 4), (10**6, 500, 22), (10**7, 4, 16), (10**10, 500, 1000)],
)
def test_partitions_suit_the_data_and_the_cluster(rows, threads, partitions):
    cluster = SimpleNamespace(nthreads=lambda: {"worker": threads})
    assert _count_blocks(da.ones((rows, 3), chunks=-1), 20, None, cluster) == partitions


def test_round_off_changes_no_score(client):
    X = np.random.default_rng(0).normal(5, 1, (3000, 3)).round(1)
    X[::3] = X[0]
    noisy = da.from_array(
        np.where(np.random.default_rng(1).random(X.shape) < 0.5, np.nextafter(X, 0), X),
        chunks=(700, 3),
    )
    assert_allclose(outlier_scores(LOF(), noisy).compute(), LOF().fit(X).outlier_scores_, rtol=1e-8)


@pytest.mark.parametrize("X", ROUND_OFF_CASES.values(), ids=ROUND_OFF_CASES)
def test_round_off_is_judged_as_in_a_fit(client, X):
    scores = outlier_scores(LOF(5), da.from_array(X, chunks=(300, -1)), partition_rows=500)
    assert_allclose(scores.compute(), LOF(5).fit(X).outlier_scores_, rtol=1e-3)


def test_chunks_of_unknown_size(client, X):
    rows = da.from_array(X, chunks=(500, 3))
    rows, kept = rows[rows[:, 0] > 0], X[X[:, 0] > 0]
    fitted = LOF().fit(kept)
    assert_allclose(outlier_scores(LOF(), rows).compute(), fitted.outlier_scores_)
    assert np.isnan(rows.shape[0])
    assert_allclose(score_samples(fitted, rows).compute(), -fitted.outlier_scores_)


def test_answers_come_in_rounds_no_larger_than_the_partition():
    assert exchange._in_rounds(np.array([3, 0, 10, 6, 1, 9]), 10) == [[2], [5], [3, 0, 4]]
    assert exchange._in_rounds(np.zeros(3, int), 10) == []


def test_no_task_holds_all_rows_and_the_client_only_a_sample(client, monkeypatch):
    # So wide that every row visits every partition.
    rows = da.random.default_rng(0).standard_normal((24_000, 24), chunks=(2000, 24))
    gather, gathered = client.gather, []

    def counting_gather(futures):
        results = gather(futures)
        gathered.append(len(distributed.protocol.pickle.dumps(results)))
        return results

    monkeypatch.setattr(client, "gather", counting_gather)
    with distributed.get_task_stream(client) as tasks:
        distributed.wait(outlier_scores(INFLO(5), rows, partition_rows=2000).persist())
    assert 0 < sum(gathered) < rows.nbytes / 10
    assert len(tasks.data) > 100
    assert max(task["nbytes"] for task in tasks.data) < rows.nbytes / 6


@pytest.mark.parametrize("name", ["FINFLO", "PCOD"])
def test_score_samples_matches_the_detector(client, X, name):
    fitted = getattr(fastoutlier, name)().fit(X[:400])
    expected, scores = fitted.score_samples(X), score_samples(fitted, uneven(X))
    fitted.fit(X[400:800])
    assert_array_equal(scores.compute(), expected)
    assert fitted.n_jobs == -1


def test_bad_input_is_refused(client, X):
    rows, holed = da.from_array(X, chunks=1000), X.copy()
    holed[2000, 1] = np.nan
    with pytest.raises(ValueError, match=r"from row 1,850: X contains NaN at row 150, column 1"):
        outlier_scores(LOF(), da.from_array(holed))
    with pytest.raises(ValueError, match="chunk 2: X contains NaN at row 0"):
        score_samples(LOF().fit(X), da.from_array(holed, chunks=1000)).compute()
    for call, error, message in [
        (lambda: outlier_scores(LOF(), X), TypeError, "Dask array"),
        (lambda: outlier_scores(LOF(), rows[:, 0]), ValueError, "shape"),
        (lambda: outlier_scores(LOF(), rows[:1]), ValueError, "2 rows"),
        (lambda: outlier_scores(LOF(metric="correlation"), rows * 0), ValueError, "constant"),
        (lambda: outlier_scores(INFLO(search="approximate"), rows), ValueError, "exactly"),
        (lambda: outlier_scores("LOF", rows), TypeError, "another graph detector"),
        (
            lambda: outlier_scores(LOF(), da.ones((10**7, 2)), partition_rows=50),
            ValueError,
            "limit",
        ),
        (lambda: score_samples(LOF(), rows), NotFittedError, "not fitted"),
        (lambda: score_samples(LOF().fit(X), rows[:, :2]), ValueError, "2 columns"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("default_scheduler", [None, "threads"])
def test_a_client_that_is_not_the_default(client, X, default_scheduler):
    cluster = distributed.LocalCluster(
        n_workers=1,
        processes=False,
        dashboard_address="127.0.0.1:0",
        host="127.0.0.1",
        protocol="tcp",
    )
    expected, rows = LOF(8).fit(X).outlier_scores_, uneven(X)
    with (
        cluster,
        distributed.Client(cluster, set_as_default=False) as other,
        dask.config.set({"scheduler": default_scheduler} if default_scheduler else {}),
    ):
        scores = outlier_scores(LOF(8), rows[rows[:, 0] < np.inf], client=other)
        for result in scores.compute(), np.asarray(scores), scores.persist().compute():
            assert_allclose(result, expected, rtol=1e-12)
        assert_allclose(scores.sum().compute(scheduler=other), expected.sum())


def test_a_missing_client_or_dask_is_named():
    code = """
import sys, pytest
sys.modules["distributed"] = None
with pytest.raises(ImportError, match=r"pip install.*\\[dask\\]"):
    import fastoutlier.distributed
del sys.modules["distributed"]
import dask.array, fastoutlier.distributed
with pytest.raises(ValueError, match="no Dask client"):
    fastoutlier.distributed.outlier_scores(fastoutlier.LOF(), dask.array.ones((9, 2)))
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_worker_killed_midway_changes_nothing(client, X, tmp_path, monkeypatch):
    merge_answers, marker = exchange.merge_answers, tmp_path / "killed"

    def merge_or_die(*arguments):
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return merge_answers(*arguments)
        os._exit(1)

    before = set(client.run(os.getpid).values())
    monkeypatch.setattr(exchange, "merge_answers", merge_or_die)
    scores = outlier_scores(FINFLO(8), uneven(X), partition_rows=800).compute()
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_allclose(scores, FINFLO(8).fit(X).outlier_scores_, rtol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"contamination": 0}, {"threshold": 2.0}])
def test_thresholds_are_those_of_a_fit(client, X, settings, monkeypatch):
    fit, scores = LOF(**settings).fit(X), outlier_scores(LOF(), uneven(X))
    assert_allclose(thresholds(fit, scores), [fit.threshold_, fit.clear_threshold_])
    monkeypatch.setattr("fastoutlier.distributed._MOST_GATHERED", 2000)
    share = (fit.outlier_scores_ > thresholds(fit, scores)[0] * (1 + 1e-9)).mean()
    assert share == pytest.approx((fit.labels_ == -1).mean(), abs=0.005)
    with pytest.raises(TypeError, match="must be the Dask array"):
        thresholds(fit, fit.outlier_scores_)


@pytest.mark.parametrize("metric", DRAW)
def test_places_and_zero_rows(client, metric):
    rows, detector = DRAW[metric](np.random.default_rng(0), 300), LOF(5, metric=metric)
    scores = outlier_scores(detector, da.from_array(rows, chunks=(70, -1)), partition_rows=80)
    assert_allclose(scores.compute(), detector.fit(rows).outlier_scores_)

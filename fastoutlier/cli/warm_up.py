"""Fills the disk cache of kernels, by running each kind of work once on drawn rows."""

import subprocess
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np

import fastoutlier
from fastoutlier._kernels.ahead import run_apart
from fastoutlier._kernels.jit import is_cached
from fastoutlier._kernels.search.walk import walk
from fastoutlier._names import DETECTORS
from fastoutlier._parallel import Workers


def _rows(n: int, columns: int, dtype: type = np.float64) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, columns)).astype(dtype)


def _use(kind: str, X: np.ndarray, **settings: Any) -> None:
    detector = getattr(fastoutlier, kind)(n_jobs=1, **settings).fit(X)
    detector.predict(new := 1.5 * X[:300])
    detector.explain(new[:2])


def detectors() -> None:
    for dtype in np.float64, np.float32:
        for kind in sorted({*DETECTORS.values()} - {"AutoDetector"}):
            _use(kind, _rows(1000, 4, dtype))


def tables() -> None:
    import pandas as pd

    frame = pd.DataFrame(_rows(3000, 4), columns=list("abcd"))
    frame["sum"] = frame["a"] * frame["b"] + frame["c"]
    frame["kind"] = np.where(frame["a"] > 0, "high", "low")
    frame.loc[::50, "d"] = np.nan
    for model in fastoutlier.AutoDetector(n_jobs=1), fastoutlier.TableModel(fastoutlier.LOF()):
        model.fit(frame).predict(frame[::-1])
        model.explain(frame[:2])


def embeddings() -> None:
    _use("LOF", _rows(20_000, 32))
    for metric in "euclidean", "cosine":
        X = (_rows(17_000, 384) / np.arange(1, 385)).astype(np.float32)
        _use("INFLO", X, metric=metric, search="approximate")
        _use("LOF", X, metric=metric)


def window() -> None:
    sliding = fastoutlier.SlidingWindow(fastoutlier.LOF(n_jobs=1), 500)
    for rows in np.split(_rows(1200, 4), [600, 601, 700]):
        sliding.update(rows)


def flows() -> None:
    times = np.datetime64("2024-01-01") + np.arange(24 * 60) * np.timedelta64(1, "h")
    counts = np.random.default_rng(0).poisson(100, len(times))
    fastoutlier.FlowDetector("6h", "1h", "14D").detect(times, counts)


def approximate() -> None:
    _use("LOF", _rows(5000, 16, np.float32), search="approximate")  # narrow, for NN-descent


PARTS = {
    part.__name__: part for part in (detectors, embeddings, tables, window, flows, approximate)
}


def warm_up(names: list[str], n_jobs: int) -> None:
    if not is_cached(walk):
        raise ValueError(
            "Compiled code can't be kept here. Set NUMBA_CACHE_DIR to a folder that is writable."
        )

    def run(part: Callable[[], None]) -> None:
        start = time.perf_counter()
        try:
            run_apart(part)
        except subprocess.CalledProcessError as error:
            lines = error.stderr.decode(errors="replace").splitlines() or ["it was killed"]
            raise ValueError(f"Warming up {part.__name__} failed: {lines[-1]}") from error
        click.echo(f"{part.__name__}: ready after {time.perf_counter() - start:.0f} s")

    Workers.from_n_jobs(n_jobs).map(run, [PARTS[name] for name in dict.fromkeys(names)])

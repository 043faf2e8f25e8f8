"""Time AutoDetector against Isolation Forest, and ABOD, FeatureBagging, COF and LoOP against peers.

    python scripts/compare_detectors.py DATA [auto pyod cof-loop]

DATA/tabular/shuttle.npz holds ADBench's shuttle rows as `X`. Every time is of a run that fits and
scores all rows, on every core that the detector can use, with compilation left out. PyOD's COF
holds several matrices of all pairs, so it needs a few gigabytes.
"""

import argparse
from functools import partial
from pathlib import Path

import joblib
from common import best_time, print_header, print_row, workloads
from PyNomaly.loop import LocalOutlierProbability
from pyod.models import abod, cof, feature_bagging, lof
from sklearn.ensemble import IsolationForest

from fastoutlier import ABOD, COF, LOF, AutoDetector, FeatureBagging, LoOP


def seconds(function, X):
    function(X[:2000])
    return best_time(function, X)


def isolation_forest(X):
    return IsolationForest(n_jobs=-1, random_state=0).fit(X).score_samples(X)


def threaded_isolation_forest(X):
    with joblib.parallel_config("threading", n_jobs=-1):  # without it, scoring takes one core
        return isolation_forest(X)


def compare_auto():
    print_header(
        "Rows x columns", "AutoDetector, s", "Isolation Forest, s", "with threaded scoring, s"
    )
    for rows, columns in (4000, 3072), (10_000, 20), (250_000, 20), (1_000_000, 20):
        X = (workloads.mixture if columns == 20 else workloads.gaussian)(rows, columns)
        ours = seconds(AutoDetector().fit, X)
        peers = [seconds(peer, X) for peer in (isolation_forest, threaded_isolation_forest)]
        cells = (f"{theirs:.3g} ({theirs / ours:.1f}x)" for theirs in peers)
        print_row(f"{rows:,} x {columns:,}", f"{ours:.3g}", *cells)
    frame, X = workloads.frame(1_000_000), X[:100_000]
    print_header(
        "A frame of 1M x 20, five columns text, s",
        "One row of",
        "Score, us",
        "Explain, us",
        "Forest, us",
    )
    whole, forest = seconds(AutoDetector().fit, frame), IsolationForest(random_state=0).fit(X)
    theirs = best_time(forest.score_samples, X[:1], repeats=50)
    for name, rows in ("an array", X), ("that frame", frame[:100_000]):
        detector = AutoDetector().fit(rows)
        ours = [
            best_time(f, rows[:1], repeats=50) for f in (detector.score_samples, detector.explain)
        ]
        print_row(f"{whole:.3g}", name, *(f"{1e6 * time:.0f}" for time in (*ours, theirs)))


def compare_pyod(X):
    pairs = {f"ABOD, k = {k}": (ABOD(k), abod.ABOD(n_neighbors=k, n_jobs=-1)) for k in (5, 10)}
    pairs["FeatureBagging, 10 x LOF, k = 20"] = (
        FeatureBagging(),
        feature_bagging.FeatureBagging(lof.LOF(n_jobs=-1), n_jobs=-1, random_state=0),
    )
    print("\n| shuttle 49k x 9 | Ours, s | PyOD, s |\n|---|---|---|")
    for name, detectors in pairs.items():
        detectors[0].fit(X)  # the whole table may take kernels that its first rows don't
        ours, theirs = (seconds(detector.fit, X) for detector in detectors)
        print(f"| {name} | {ours:.3g} | {theirs:.3g} ({theirs / ours:.0f}x) |", flush=True)


def pynomaly(X, **options):
    return LocalOutlierProbability(X, extent=2, n_neighbors=20, **options).fit()


def compare_cof_and_loop(X):
    """Ours are the best of several runs, which leaves compilation out. A peer runs once."""
    ours = {type(detector).__name__: detector.fit for detector in (LOF(20), LoOP(20), COF(20))}
    times = {name: best_time(fit, X, repeats=20) for name, fit in ours.items()}
    print_header("shuttle 49k x 9, k = 20", "Seconds", "Over LOF")
    for name, took in times.items():
        print_row(name, f"{took:.3g}", f"{took / times['LOF']:.2f}x")

    X = X[:10_000]
    times = {name: best_time(ours[name], X, repeats=20) for name in ("LoOP", "COF")}
    print_header("Its first 10,000 rows", "Ours, s", "Peer", "Peer, s")
    for name, peer, fit in [
        ("LoOP", "PyNomaly", pynomaly),
        ("LoOP", "PyNomaly with Numba", partial(pynomaly, use_numba=True, n_jobs=-1)),
        ("COF", "PyOD", cof.COF(n_neighbors=20).fit),
    ]:
        theirs = seconds(fit, X)
        print_row(name, f"{times[name]:.3g}", peer, f"{theirs:.3g} ({theirs / times[name]:.0f}x)")


def main():
    parts = {
        "auto": lambda _: compare_auto(),
        "pyod": compare_pyod,
        "cof-loop": compare_cof_and_loop,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    options = parser.parse_args()
    X = workloads.tabular(options.data, "shuttle")
    for name in options.parts or parts:
        parts[name](X)


if __name__ == "__main__":
    main()

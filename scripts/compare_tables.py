"""AutoDetector beside Isolation Forest on four tasks over real tables.

    python scripts/compare_tables.py DATA [--half held-out|design]

DATA/tables holds OddBench and OvrBench, one array a table, whose last column is the label. In order
of name, every other table is held out: the recipe was designed on the rest.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import print_header, print_row
from scipy.stats import rankdata
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

from fastoutlier import AutoDetector

WRONG_ROWS = 5


def tables(folder, half):
    for file in ("oddbench", "ovrbench"):
        with np.load(folder / "tables" / f"{file}.npz") as arrays:
            for name in sorted(arrays.files)[half == "held-out" :: 2]:
                table = arrays[name].astype(float)
                yield table[:, :-1], table[:, -1] == 1


def is_predictable(ranks, column):
    """Whether the other columns' ranks predict this one's with an R² over 0.9."""
    others, own = np.delete(ranks, column, axis=1), ranks[:, column]
    return np.var(own - others @ np.linalg.lstsq(others, own)[0]) < 0.1 * own.var()


def gross(values, value):
    return values.max() + 20 * values.std()


def contradicting(values, value):
    return np.quantile(values, 0.1 if value > np.median(values) else 0.9)


def with_wrong_cells(X, columns, wrong_value, rng):
    rows, changed = rng.choice(len(X), WRONG_ROWS, replace=False), X.copy()
    for row, column in zip(rows, rng.choice(columns, WRONG_ROWS), strict=True):
        changed[row, column] = wrong_value(X[:, column], X[row, column])
    return changed, changed, np.isin(np.arange(len(X)), rows)


def tasks(X, outlying, rng):
    """Each task's name, its rows to fit and to score, and which of the last are outliers."""
    yield "Mixed", X, X, outlying
    blanked = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    yield "Mixed, a tenth blank", blanked, blanked, outlying
    history = np.flatnonzero(~outlying)[: (~outlying).sum() // 2]
    yield "Clean history", X[history], np.delete(X, history, axis=0), np.delete(outlying, history)
    X = X[~outlying]
    if varied := [at for at, values in enumerate(X.T) if len(np.unique(values)) > 10]:
        yield "Gross error", *with_wrong_cells(X, varied, gross, rng)
    ranks = rankdata(X, axis=0) - (len(X) + 1) / 2
    if predictable := [at for at in varied if is_predictable(ranks, at)]:
        yield "Contradiction", *with_wrong_cells(X, predictable, contradicting, rng)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["held-out", "design"], default="held-out")
    parser.add_argument("--no-forest", action="store_true", help="which takes most of the time")
    options = parser.parse_args()
    detectors = {
        "AutoDetector": AutoDetector(),
        "with clean_history": AutoDetector(clean_history=True),
        "Isolation Forest": IsolationForest(random_state=0),
    }
    if options.no_forest:
        del detectors["Isolation Forest"]
    results, rng = defaultdict(list), np.random.default_rng(0)
    for X, outlying in tables(options.data, options.half):
        for task, fitted, scored, truth in tasks(X, outlying, rng):
            scores = [
                -detector.fit(fitted).score_samples(scored) for detector in detectors.values()
            ]
            results[task].append(
                [(roc_auc_score(truth, s), average_precision_score(truth, s)) for s in scores]
            )
    print_header("Task: AUC / AP", "Tables", *detectors)
    for task, rows in results.items():
        print_row(task, len(rows), *(f"{a:.3f} / {b:.3f}" for a, b in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()

"""Reruns the FINFLO paper's experiments on KDD Cup 99.

    python scripts/reproduce_finflo.py DATA_FOLDER

Precision is the share of attacks among as many top-scoring rows as there are attacks, averaged
over random samples with 2.5% attacks. Columns get log1p, then are standardised.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, print_row, workloads
from sklearn.neighbors import LocalOutlierFactor

from fastoutlier import FINFLO, INFLO, LOF, knn_graph

DETECTORS = (LOF, INFLO, FINFLO)
SAMPLES = 20


def read_kdd(folder):
    """The paper's 20 columns, and whether each connection is an attack."""
    table = pd.read_csv(folder / "kdd" / "kddcup99_10percent.csv.gz")
    traffic = table.loc[:, "count":"srv_diff_host_rate"]
    features = pd.concat([table.iloc[:, :9], traffic, table[["hot", "logged_in"]]], axis=1)
    for name in ("protocol_type", "service", "flag"):
        features[name] = pd.factorize(features[name], sort=True)[0]
    return np.log1p(features.to_numpy(float)), (table["label"] != "normal").to_numpy()


def draw(X, attack, size, rng):
    n_attacks = round(0.025 * size)
    rows = [
        rng.choice(np.flatnonzero(attack == kind), n, replace=False)
        for kind, n in ((True, n_attacks), (False, size - n_attacks))
    ]
    rows = rng.permutation(np.concatenate(rows))
    return workloads.standardised(X[rows]), attack[rows]


def precision(scores, attack):
    return attack[np.argsort(-scores, kind="stable")[: attack.sum()]].mean()


def milliseconds(detector, data):
    return 1e3 * best_time(detector.fit, data, repeats=3)


def measure(X, attack, k):
    fitted = [detector(k).fit(X) for detector in DETECTORS]
    with warnings.catch_warnings(action="ignore"):  # it warns of the copies
        theirs = -LocalOutlierFactor(k).fit(X).negative_outlier_factor_
    graph = knn_graph(X, k + 1)  # a larger k, so that no fit reuses another's reverse counts
    return [
        *(precision(detector.outlier_scores_, attack) for detector in fitted),
        precision(theirs, attack),
        fitted[-1].pruned_.mean(),
        *(milliseconds(detector, data) for data in (X, graph) for detector in fitted),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds kdd/")
    X, attack = read_kdd(parser.parse_args().data)
    print("Triples are LOF / INFLO / FINFLO.\n")
    print("| Rows | k | Precision | scikit-learn LOF | Pruned | Fit, ms | On a shared graph, ms |")
    print("|---" * 7 + "|")
    for size in (500, 1000, 2000):
        rng = np.random.default_rng(size)
        samples = [draw(X, attack, size, rng) for _ in range(SAMPLES)]
        for k in (5, 10, 20, 40):
            means = np.mean([measure(*sample, k) for sample in samples], axis=0)
            ours, whole, shared = (
                " / ".join(f"{value:.2f}" for value in means[i : i + 3]) for i in (0, 5, 8)
            )
            cells = f"{size:,}", k, ours, f"{means[3]:.2f}", f"{means[4]:.0%}", whole, shared
            print_row(*cells)

    X, detector = workloads.standardised(X), FINFLO()
    seconds = milliseconds(detector, X) / 1e3
    distinct, flagged = len(np.unique(X, axis=0)), (detector.labels_ == -1).sum()
    print(f"\nFINFLO on all {len(X):,} rows ({distinct:,} distinct): {seconds:.2f} s")
    print(f"{detector.pruned_.mean():.0%} pruned, {flagged:,} flagged")


if __name__ == "__main__":
    main()

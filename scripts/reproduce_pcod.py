"""Repeat the PCOD paper's experiments on its four data sets, unscaled.

    python scripts/reproduce_pcod.py DATA

DATA/tabular holds NAME.npz files with rows `X` and labels `y` (1 for an outlier).
"""

import argparse
from pathlib import Path

import numpy as np
from common import print_header, print_row, timed
from sklearn.metrics import roc_auc_score

from fastoutlier import ABOD, KNN, LOF, PCOD, FeatureBagging, count_maximal_cliques

# The paper gives no s for its results. Each range runs from too many rows flagged to too few.
SPLIT_THRESHOLDS = {
    "odds_ionosphere": [0.15, 0.2, 0.25, 0.3],
    "odds_lympho": [0.4, 0.45, 0.5, 0.6],
    "vowels": [0.15, 0.2, 0.25, 0.3],
    "shuttle": [0.00005, 0.00008, 0.0001, 0.00015],
}
PAPER = {"odds_ionosphere": "92% detected, 9% false alarms", "odds_lympho": "3 of the top 4"}
DETECTORS = {
    "PCOD": PCOD(),
    "PCOD, size 5": PCOD(5),
    "PCOD, size 10": PCOD(10),
    "ABOD": ABOD(),
    "Feature bagging": FeatureBagging(),
    "KNN": KNN(),
    "LOF": LOF(),
}


def hits_in_top(scores, y, count):
    """True outliers among the `count` highest scores. Rows tied at the cut share its places."""
    cut = np.sort(scores)[-count]
    above = scores > cut
    return y[above].sum() + (count - above.sum()) * y[scores == cut].mean()


def report_detection(sets):
    print_header("Data", "s", "Flagged", "Detection rate", "False-alarm share", "Paper")
    for name, (X, y) in sets.items():
        scores, paper = PCOD().fit(X).outlier_scores_, PAPER.get(name, "")
        for s in SPLIT_THRESHOLDS[name]:
            flagged = y[scores > s]
            hits, misses = flagged.sum(), len(flagged) - flagged.sum()
            detected = f"{hits / y.sum():.0%} ({hits:,} of {y.sum():,})"
            false = f"{misses / max(len(flagged), 1):.0%} ({misses:,})"
            print_row(name, f"{s:g}", f"{len(flagged):,}", detected, false, paper)
            paper = ""


def report_time(sets):
    """The fit, which is all that labels need, and the graph and cliques that the paper builds."""
    print_header("Data", "s", "Fit, ms", "Edges", "Graph, ms", "Maximal cliques", "Count, ms")
    for name, (X, _) in sets.items():
        count_maximal_cliques(PCOD(threshold=0).fit(X).proximity_graph())  # compile first
        for s in SPLIT_THRESHOLDS[name]:
            detector, fitting = timed(PCOD(threshold=s).fit, X)
            graph, joining = timed(detector.proximity_graph)
            n_cliques, counting = timed(count_maximal_cliques, graph)
            edges = f"{graph.nnz // 2:,}", f"{1e3 * joining:.1f}"
            print_row(
                name,
                f"{s:g}",
                f"{1e3 * fitting:.1f}",
                *edges,
                f"{n_cliques:,}",
                f"{1e3 * counting:.1f}",
            )


def report_rivals(sets):
    """Precision when as many rows are flagged as there are outliers, with ROC AUC in brackets."""
    print_header("Detector", *sets, "odds_lympho, top 4")
    for label, detector in DETECTORS.items():
        scores = {name: detector.fit(X).outlier_scores_ for name, (X, _) in sets.items()}
        cells = [
            f"{hits_in_top(scores[name], y, y.sum()) / y.sum():.2f} "
            f"({roc_auc_score(y, scores[name]):.3f})"
            for name, (_, y) in sets.items()
        ]
        top_four = hits_in_top(scores["odds_lympho"], sets["odds_lympho"][1], 4)
        print_row(label, *cells, f"{top_four:.3g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "tabular"
    sets = {}
    for name in SPLIT_THRESHOLDS:
        with np.load(folder / f"{name}.npz") as data:
            sets[name] = data["X"], data["y"].astype(int)
    report_detection(sets)
    report_time(sets)
    report_rivals(sets)


if __name__ == "__main__":
    main()

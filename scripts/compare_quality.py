"""ROC AUC and average precision of every detector, beside Isolation Forest and ECOD.

    python scripts/compare_quality.py DATA

DATA/tabular holds ADBench's NAME.npz files, with rows `X` and labels `y` (1 for an outlier), and
DATA/elki holds ELKI's test files. Each set is cut at random to 10,000 rows, then fitted and scored
on all of them. Every detector has its default settings; those that don't scale columns themselves
get them standardised.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
from common import print_header, print_row, workloads
from pyod.models.ecod import ECOD
from river import datasets as river_data
from sklearn import datasets as sklearn_data
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, roc_auc_score

import fastoutlier

MOST_ROWS = 10_000
OURS = ["KNN", "ABOD", "PCOD", "FeatureBagging", "LOF", "INFLO", "FINFLO", "COF", "LoOP", "ODIN"]
EXPLAINED = ["AutoDetector", "LOF", "FeatureBagging"]
SHIFTS, TRIALS = (4, 6, 10), 500


def cut(X, y, rng):
    rows = rng.choice(len(X), MOST_ROWS, replace=False) if len(X) > MOST_ROWS else slice(None)
    return X[rows].astype(float), y[rows]


def adbench_sets(folder, seed):
    for path in sorted((folder / "tabular").glob("*.npz")):
        if not path.stem.startswith("odds_"):
            data = np.load(path)
            yield path.stem, [cut(data["X"], data["y"].ravel() == 1, np.random.default_rng(seed))]


def elki_sets(folder):
    for path in sorted((folder / "elki").glob("*.ascii")):
        fields = np.genfromtxt(path, str)
        yield path.stem, [(fields[:, :-1].astype(float), fields[:, -1] == "Noise")]


def rare_class_tasks(X, classes, rng):
    """For each class in turn, the other rows and enough of its own to make up 5%."""
    for rare in np.unique(classes):
        normal, own = np.flatnonzero(classes != rare), np.flatnonzero(classes == rare)
        rows = np.concatenate([normal, rng.permutation(own)[: len(normal) // 19]])
        yield X[rows].astype(float), classes[rows] == rare


def bundled_sets(seed):
    """Classification tables that ship with scikit-learn and River, made into outlier tasks."""
    tables = {
        name: getattr(sklearn_data, f"load_{name}")(return_X_y=True)
        for name in ("breast_cancer", "digits", "iris")
    }
    for name in ("Bananas", "ImageSegments", "Phishing"):
        rows, classes = zip(*getattr(river_data, name)(), strict=True)
        tables[name] = np.array([list(row.values()) for row in rows]), np.array(classes)
    for name, (X, classes) in tables.items():
        yield name, list(rare_class_tasks(X, classes, np.random.default_rng(seed)))


def all_scores(X, seed):
    scores = {
        "AutoDetector": fastoutlier.AutoDetector().fit(X).outlier_scores_,
        "Isolation Forest": -IsolationForest(random_state=seed).fit(X).score_samples(X),
        "ECOD": ECOD().fit(X).decision_scores_,
    }
    X = workloads.standardised(X)
    return scores | {name: getattr(fastoutlier, name)().fit(X).outlier_scores_ for name in OURS}


def quality(tasks, seed):
    """(AUC, AP) of each detector, averaged over the tasks."""
    measures = roc_auc_score, average_precision_score
    results = [
        [[measure(y, scores) for measure in measures] for scores in all_scores(X, seed).values()]
        for X, y in tasks
    ]
    return np.mean(results, axis=0)


def print_quality(label, pairs):
    print_row(label, *[f"{auc:.3f} / {precision:.3f}" for auc, precision in pairs])


def print_table(title, sets, seed):
    names = ["AutoDetector", "Isolation Forest", "ECOD", *OURS]
    print_header(f"{title}: AUC / AP", *names)
    results = []
    for name, tasks in sets:
        results.append(quality(tasks, seed))
        print_quality(name, results[-1])
    if not results:
        raise SystemExit(f"Found no {title} files in the data folder.")
    print_quality("**Mean**", np.mean(results, axis=0))


def explained_shares(name, X, y, rng):
    """For each shift, how often the column moved in a normal row leads its explanation."""
    X = workloads.standardised(X[:, np.ptp(X, axis=0) > 0])
    detector = getattr(fastoutlier, name)().fit(X)
    for shift in SHIFTS:
        rows, moved = (
            X[rng.choice(np.flatnonzero(~y), TRIALS)],
            rng.integers(X.shape[1], size=TRIALS),
        )
        rows[np.arange(TRIALS), moved] += rng.choice([-shift, shift], TRIALS)
        yield np.mean(detector.explain(rows).shares.idxmax(axis=1) == moved)


def print_explanations(sets, seed):
    print_header("Ranked first: mean (worst set)", *[f"{shift} deviations" for shift in SHIFTS])
    for name in EXPLAINED:
        rng = np.random.default_rng(seed)
        hits = np.array([list(explained_shares(name, *tasks[0], rng)) for _, tasks in sets])
        print_row(name, *[f"{column.mean():.1%} ({column.min():.0%})" for column in hits.T])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0, help="of the cuts and of Isolation Forest")
    options = parser.parse_args()
    # ECOD warns of constant columns, and a few binary columns hold fewer than 21 points.
    warnings.filterwarnings("ignore", "Precision loss|n_neighbors=20 needs more")

    adbench = list(adbench_sets(options.data, options.seed))
    print_table("ADBench", adbench, options.seed)
    print_table("ELKI", elki_sets(options.data), options.seed)
    print_table("Rare class", bundled_sets(options.seed), options.seed)
    print_explanations(adbench, options.seed)


if __name__ == "__main__":
    main()

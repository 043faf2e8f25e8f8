"""The default labels of ten detectors on drawn tables: clean, with a far row, and with gross rows.

    python scripts/sweep_thresholds.py [--families held-out|design] [--count 900] [--data DATA]

Tables have 10 to 20,000 rows and 1 to 500 columns, both drawn evenly in their logarithms. With
DATA, it also gives the mean F1 on the labelled sets in DATA/tabular.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from common import print_header, print_row, workloads
from joblib import Parallel, delayed
from sklearn.metrics import f1_score

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.detectors.drawn_tables import DESIGN, HELD_OUT, draw
from tests.detectors.sweep import fitted, mean_outcomes, outcomes


def one_table(seed, options):
    families = DESIGN if options.families == "design" else HELD_OUT
    return outcomes(draw(seed, families, most_cells=options.cells))


def print_f1(folder):
    scores = []
    for path in sorted((folder / "tabular").glob("*.npz")):
        data = np.load(path)
        X, y = data["X"].astype(float), data["y"].ravel() == 1
        models = fitted(X, ["AutoDetector"]) | fitted(workloads.standardised(X), ["KNN", "LOF"])
        scores.append([f1_score(y, model.labels_ == -1) for model in models.values()])
    print_header("Sets", *models)
    print_row(len(scores), *(f"{f1:.3f}" for f1 in np.mean(scores, axis=0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--families", choices=["held-out", "design"], default="held-out")
    parser.add_argument("--count", type=int, default=900, help="how many tables")
    parser.add_argument("--cells", type=int, default=1_000_000, help="the most in one table")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    results = Parallel(-1)(delayed(one_table)(seed, options) for seed in range(options.count))
    clean = "Clean rows flagged", "As clear", "Tables over the limit"
    print_header("Detector", *clean, "Far row missed", "Others flagged", "Gross rows missed")
    for name, means in mean_outcomes(results).items():
        print_row(name, *("" if np.isnan(share) else f"{share:.2%}" for share in means))
    if options.data:
        print_f1(options.data)


if __name__ == "__main__":
    main()

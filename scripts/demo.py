"""Runs FINFLO on real data and on a million generated rows. `scripts/demo` sets it up."""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd
from common import best_time, timed, workloads
from sklearn.datasets import load_breast_cancer

from fastoutlier import FINFLO


def run(folder, command):
    print(f"\n$ fastoutlier {command}\n", flush=True)
    arguments = [sys.executable, "-m", "fastoutlier", *command.split()]
    seconds = best_time(lambda: subprocess.run(arguments, cwd=folder, check=True))
    print(f"[{seconds:.1f} s, with start-up and files]")


def tumours():
    """The 357 benign tumours of the Wisconsin diagnostic set, and its first 10 malignant ones."""
    data = load_breast_cancer(as_frame=True)
    table = data.data.assign(diagnosis=data.target_names[data.target])
    benign = table["diagnosis"] == "benign"
    return table[benign | ((~benign).cumsum() <= 10)]


def clusters_with_strays(n_rows):
    """Twenty Gaussian clusters in three columns, and one stray row in a thousand."""
    rows, planted = workloads.labelled_mixture(n_rows, 3, widths=(0.1, 0.6), noise_share=0.001)
    return pd.DataFrame(rows, columns=["x", "y", "z"]).assign(planted=planted)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/demo"), help="for the files")
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    folder = options.folder
    folder.mkdir(parents=True, exist_ok=True)

    print("1. Real data: 10 malignant tumours among 357 benign ones.")
    print("   The first run ever compiles the kernels, which takes about half a minute.")
    tumours().to_csv(folder / "tumours.csv", index=False)
    run(
        folder,
        "score tumours.csv --detector finflo --label diagnosis --top 5 "
        "-o tumour_scores.csv --plot tumours.png --report tumours.html",
    )

    print(f"\n2. {options.rows:,} generated rows: clusters, with strays planted between them.")
    table = clusters_with_strays(options.rows)
    table.to_parquet(folder / "points.parquet")
    run(
        folder,
        "score points.parquet --detector finflo --scale none --label planted --top 5 "
        "-o scores.parquet",
    )

    print("\n3. The same rows from Python: FINFLO(n_neighbors=20).fit(X)\n")
    X = table[["x", "y", "z"]].to_numpy()
    FINFLO().fit(X[:2_000])  # loads the kernels
    detector, seconds = timed(FINFLO(n_neighbors=20).fit, X)
    print(f"{len(X):,} rows scored exactly in {seconds:.2f} s: {len(X) / seconds:,.0f} a second.")
    print(f"{(detector.labels_ < 0).sum():,} outliers; {detector.pruned_.mean():.0%} were pruned.")
    print(f"\nThe files, the picture and the report, tumours.html, are in {folder.resolve()}.")


if __name__ == "__main__":
    main()

"""How well AutoDetector finds wrong cells that are planted in real frames.

    python scripts/compare_frames.py DATA [--half held-out|design]

DATA/frames holds data sets of R packages as Parquet, and errors.csv, the cells to plant. In order
of name, every other package is held out: the recipe was designed on the rest.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row
from sklearn.metrics import average_precision_score

from fastoutlier import AutoDetector

READERS = {"number": float, "label": str, "date": pd.Timestamp}


def planted_frames(folder, half):
    """Each kind of error in each frame: the kind, the frame with its wrong cells, and those."""
    errors = pd.read_csv(folder / "errors.csv", dtype={"value": str}, keep_default_na=False)
    packages = errors["table"].str.split(".").str[0]
    chosen = sorted(set(packages))[half == "held-out" :: 2]
    for (table, kind), cells in errors[packages.isin(chosen)].groupby(["table", "kind"]):
        frame = pd.read_parquet(folder / f"{table}.parquet")
        if kind == "number":
            frame = frame.astype(dict.fromkeys(cells["column"], float))
        for cell in cells.itertuples():
            frame.loc[cell.row, cell.column] = READERS[kind](cell.value)
        yield kind, frame, cells


def measure(frame, cells):
    """The average precision, the share of rows led by the wrong column, and 1 for a refusal."""
    try:
        detector = AutoDetector().fit(frame)
    except ValueError:
        return 0, 0, 1
    leading = detector.explain(frame.loc[cells["row"]]).shares.idxmax(axis=1).to_numpy()
    precision = average_precision_score(frame.index.isin(cells["row"]), detector.outlier_scores_)
    return precision, (leading == cells["column"].to_numpy()).mean(), 0


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--half", choices=["held-out", "design"], default="held-out")
    options = parser.parse_args()
    results = defaultdict(list)
    for kind, frame, cells in planted_frames(options.data / "frames", options.half):
        results[kind].append(measure(frame, cells))
    print_header("Wrong cell", "Frames", "Average precision", "Its column leads", "Refused")
    for kind, rows in results.items():
        precision, leads, refused = np.mean(rows, axis=0)
        print_row(kind, len(rows), f"{precision:.3f}", f"{leads:.3f}", round(refused * len(rows)))


if __name__ == "__main__":
    main()

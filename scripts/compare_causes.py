"""Plants three causes of 1, 30 and 300 rows in real frames, and counts those that get a line each.

    python scripts/compare_causes.py DATA_FOLDER [--half 0|1] [--verbose]

A cause has its line if one line of `causes` holds over half of its rows, and over half of that
line's rows are the cause's. Frames need 1,000 rows and three columns of many numbers.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from fastoutlier import AutoDetector, report

SIZES = (1, 30, 300)


def plant(frame, rng):
    """A gross error, a placeholder and a wrong unit, each in a column that the fit uses."""
    used = AutoDetector().fit(frame).columns_
    names = [
        n for n in frame.select_dtypes("number") if used[n] == "number" and frame[n].nunique() > 20
    ]
    names = [name for name in names if (frame[name].fillna(0) != 0).mean() > 0.7]
    if len(frame) < 1000 or len(names) < 3:
        return None
    names = rng.choice(names, 3, replace=False)
    usable = np.flatnonzero((frame[names].fillna(0) != 0).all(axis=1))
    if len(usable) < sum(SIZES):
        return None
    groups = np.split(rng.permutation(usable)[: sum(SIZES)], np.cumsum(SIZES)[:-1])
    kinds = ["gross", *rng.permutation(["placeholder", "unit"])]
    for name, rows, kind in zip(names, groups, kinds, strict=True):
        frame[name] = values = frame[name].astype(float)
        frame.loc[rows, name] = {
            "gross": values.max() + rng.choice([20, 1000]) * values.std(),
            "placeholder": rng.choice([-1, 1])
            * (10 ** np.ceil(np.log10(values.abs().max()) + 1) - 1),
            "unit": values[rows] * rng.choice([100, 1000]),
        }[kind]
    return list(zip(kinds, names, groups, strict=True))


def has_line(found, rows):
    lines = found.rows["cause"][found.rows.index.isin(rows)].value_counts()
    return len(lines) and lines.iloc[0] > max(len(rows), found.causes["rows"][lines.index[0]]) / 2


parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("data", type=Path, help="the folder that holds frames/")
parser.add_argument("--half", type=int, choices=(0, 1), help="0 was used in the design; 1 was not")
parser.add_argument("--verbose", action="store_true", help="show the frames that fail")
options = parser.parse_args()
warnings.simplefilter("ignore")
results, sizes = [], []
for nth, path in enumerate(sorted((options.data / "frames").glob("*.parquet"))):
    frame = pd.read_parquet(path).reset_index(drop=True)
    if (
        options.half in (None, nth % 2)
        and len(frame) >= 1000
        and (causes := plant(frame, np.random.default_rng(nth)))
    ):
        found = report(AutoDetector().fit(frame), frame)
        sizes.append(len(frame))
        results.append([bool(has_line(found, rows)) for _, _, rows in causes])
        if options.verbose and not all(results[-1]):
            flagged = [
                (kind, name, int(found.rows.index.isin(rows).sum())) for kind, name, rows in causes
            ]
            print(path.stem, results[-1], flagged, found, sep="\n")
for least in 1000, 3000:
    own = np.all(results, axis=1)[np.array(sizes) >= least]
    print(f"From {least:,} rows, all three have a line in {own.sum()} of {len(own)} frames.")
print("Each size:", dict(zip(SIZES, np.sum(results, axis=0).tolist(), strict=True)))

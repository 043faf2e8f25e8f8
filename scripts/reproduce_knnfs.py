"""Compare FlowDetector with the paper's raw kNNFS, a simple baseline and the paper's two rivals.

    python scripts/reproduce_knnfs.py DATA [--variants]

DATA/traffic holds Dodgers.data, muenster_bikes.csv.gz, nyc_taxi.csv, and window_labels.csv.gz with
the columns data, location, start and label. docs/papers.md names the sources and labels' rules.

DPMM and SETMADA are reconstructions from the paper's short descriptions, not their authors' code.
Both see a location's whole series at once; the other methods see only the past.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import print_header, print_row, timed
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, f1_score
from sklearn.mixture import BayesianGaussianMixture

from fastoutlier import FlowDetector

ALARM_BUDGET = 0.05
RAW_FORM = {"smooth": False, "adapt": False, "n_neighbors": 5, "library_size": 1000}
VARIANTS = [
    {"n_neighbors": 5},
    {"n_neighbors": 10},
    {"library_size": 30},
    {"library_size": 120},
    {"adapt": False},
    {"seasonal": False},
]


class Traffic(NamedTuple):
    rows: pd.DataFrame  # time, count, location
    window: str
    step: str
    labels: pd.DataFrame


def read_sets(folder):
    labels = pd.read_csv(folder / "window_labels.csv.gz", parse_dates=["start"])
    labels["location"] = labels["location"].fillna(0).astype(int)
    names = ["time", "count"]
    dodgers = pd.read_csv(folder / "Dodgers.data", names=names, na_values=[-1])
    taxis = pd.read_csv(folder / "nyc_taxi.csv", names=names, header=0)
    bikes = pd.read_csv(
        folder / "muenster_bikes.csv.gz", names=["time", "location", "count", "status"], header=0
    )
    sets = {
        "dodgers": (dodgers.assign(location=0), "1h", "5min"),
        "muenster_bikes": (bikes, "3h", "15min"),
        "nyc_taxi": (taxis.assign(location=0), "6h", "30min"),
    }
    return {
        name: Traffic(
            rows.assign(time=pd.to_datetime(rows["time"])), *grid, labels[labels["data"] == name]
        )
        for name, (rows, *grid) in sets.items()
    }


def knnfs(traffic, **options):
    rows = traffic.rows
    detector = FlowDetector(traffic.window, traffic.step, **options)
    return detector.detect(rows["time"], rows["count"], rows["location"])


def per_location(score, traffic):
    """Apply `score(flows, starts)` to each location's (days, windows, steps) array of flows."""
    step, window, day = map(pd.Timedelta, (traffic.step, traffic.window, "1D"))
    results = []
    for location, rows in traffic.rows.groupby("location"):
        first, last = rows["time"].min().normalize(), rows["time"].max().normalize()
        steps = pd.date_range(first, last + day, freq=step, inclusive="left")
        flows = rows.set_index("time")["count"].reindex(steps).to_numpy(float)
        starts = steps[:: window // step]
        scores = score(flows.reshape(-1, day // window, window // step), starts).ravel()
        results.append(pd.DataFrame({"location": location, "start": starts, "score": scores}))
    return pd.concat(results)


def median_mad(flows, starts):
    """The robust z-score of a window's mean flow among earlier ones of its time and kind of day."""
    means = np.nanmean(flows, axis=2)
    weekend = starts[:: flows.shape[1]].day_of_week >= 5
    scores = np.zeros(means.shape)
    for day in range(len(means)):
        earlier = means[:day][weekend[:day] == weekend[day]]
        if len(earlier):
            median = np.nanmedian(earlier, axis=0)
            spread = 1.4826 * np.nanmedian(np.abs(earlier - median), axis=0)
            scores[day] = np.abs(means[day] - median) / np.maximum(spread, 1 / flows.shape[2])
    return scores


def dpmm(flows, starts):
    """Minus the log-likelihood under a Dirichlet-process mixture, on two principal components."""
    windows = flows.reshape(-1, flows.shape[2])
    means = np.nanmean(windows, axis=1, keepdims=True)
    known = ~np.isnan(means[:, 0])
    points = PCA(2).fit_transform(np.where(np.isnan(windows), means, windows)[known])
    mixture = BayesianGaussianMixture(n_components=10, random_state=0).fit(points)
    scores = np.full(len(windows), np.nan)
    scores[known] = -mixture.score_samples(points)
    return scores


def setmada(flows, starts, smoothness=1.0, iterations=100):
    """The mean |S| per window, where the days x steps matrix M is split into L + S by ADMM.

    It minimises |L|_* + |S|_1 / sqrt(longer side) + smoothness / 2 * |differences of L in time|^2,
    with S unpenalised where M is missing. Z is a copy of L that carries the nuclear norm.
    """
    matrix = flows.reshape(len(flows), -1)
    known = ~np.isnan(matrix)
    matrix = np.nan_to_num(matrix) / np.linalg.norm(np.nan_to_num(matrix), 2)
    sparsity = known / np.sqrt(max(matrix.shape))
    rho = matrix.size / (4 * np.abs(matrix).sum())
    differences = np.diff(np.eye(matrix.shape[1]), axis=1)
    solver = np.linalg.inv(
        2 * np.eye(len(differences)) + smoothness / rho * differences @ differences.T
    )
    sparse, copy, fit_dual, copy_dual = np.zeros((4, *matrix.shape))
    for _ in range(iterations):
        low_rank = (matrix - sparse + fit_dual + copy - copy_dual) @ solver
        left, values, right = np.linalg.svd(low_rank + copy_dual, full_matrices=False)
        copy = (left * np.maximum(values - 1 / rho, 0)) @ right
        rest = matrix - low_rank + fit_dual
        sparse = np.sign(rest) * np.maximum(np.abs(rest) - sparsity / rho, 0)
        fit_dual += matrix - low_rank - sparse
        copy_dual += low_rank - copy
    return np.nanmean(np.where(known, np.abs(sparse), np.nan).reshape(flows.shape), axis=2)


def labelled(traffic, result):
    """The labelled windows, with their results. One without a score ranks last."""
    windows = traffic.labels.merge(result, on=["location", "start"], how="left")
    return windows.fillna({"score": windows["score"].min()})


def mean_over_locations(windows, measure):
    return np.mean([measure(group) for _, group in windows.groupby("location")])


def average_precision(windows):
    return average_precision_score(windows["label"], windows["score"])


def f1_within_budget(windows):
    ranks = windows["score"].rank(method="first", ascending=False, pct=True)
    return f1_score(windows["label"], ranks <= ALARM_BUDGET)


def compare(methods, sets):
    print_header("Method: AP / F1 in the top 5% / seconds", *sets, "Mean AP")
    for name, method in methods.items():
        cells, precisions = [], []
        for traffic in sets.values():
            result, seconds = timed(method, traffic)
            windows = labelled(traffic, result)
            precisions.append(mean_over_locations(windows, average_precision))
            f1 = mean_over_locations(windows, f1_within_budget)
            cells.append(f"{precisions[-1]:.3f} / {f1:.2f} / {seconds:.2f}")
        print_row(name, *cells, f"{np.mean(precisions):.3f}")


def report_alarms(sets):
    print_header("Automatic threshold", "Scored windows flagged", "Labelled windows flagged", "F1")
    for name, traffic in sets.items():
        result = knnfs(traffic)
        result["alarm"] = result["status"] == "anomaly"
        windows = labelled(traffic, result)
        f1 = mean_over_locations(windows, lambda group: f1_score(group["label"], group["alarm"]))
        shares = (result["alarm"][result["score"].notna()].mean(), windows["alarm"].mean())
        print_row(name, *(f"{share:.1%}" for share in shares), f"{f1:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", action="store_true", help="change one default at a time")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Mean of empty slice|All-NaN slice")
    sets = read_sets(options.data / "traffic")
    knnfs(sets["nyc_taxi"])  # compile outside the timings
    if options.variants:
        compare({str(changed): partial(knnfs, **changed) for changed in VARIANTS}, sets)
        return
    methods = {
        "FlowDetector, defaults": knnfs,
        "kNNFS, the paper's raw form": partial(knnfs, **RAW_FORM),
        "Median/MAD baseline": partial(per_location, median_mad),
        "DPMM (reconstruction)": partial(per_location, dpmm),
        "SETMADA (reconstruction)": partial(per_location, setmada),
    }
    compare(methods, sets)
    report_alarms(sets)


if __name__ == "__main__":
    main()

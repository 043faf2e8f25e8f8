"""The data that the search is timed on."""

from pathlib import Path

import numpy as np


def mixture(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """Twenty Gaussian clusters of different widths, and 2% uniform noise."""
    rng = np.random.default_rng(seed)
    centres, deviations = rng.uniform(-10, 10, (20, columns)), rng.uniform(0.3, 2, 20)
    cluster = rng.integers(20, size=rows)
    X = centres[cluster] + deviations[cluster, None] * rng.standard_normal((rows, columns))
    noise = rng.random(rows) < 0.02
    X[noise] = rng.uniform(-15, 15, (noise.sum(), columns))
    return X


def gaussian(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns))


def binary(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(rows, columns)).astype(float)


def standardised(X: np.ndarray) -> np.ndarray:
    X = np.array(X, np.float64, order="C")
    deviations = X.std(axis=0)
    return (X - X.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def tabular(folder: Path, name: str) -> np.ndarray:
    return standardised(np.load(folder / "tabular" / f"{name}.npz")["X"])


def sorted_rows(X: np.ndarray) -> np.ndarray:
    return X[np.argsort(X[:, 0])]


def main_workloads(folder: Path) -> dict:
    """Name: (a function that makes X, k, metric)."""
    makers = {
        "mixture 1M x 3": lambda: mixture(1_000_000, 3),
        "shuttle 49k x 9": lambda: tabular(folder, "shuttle"),
        "cover 286k x 10": lambda: tabular(folder, "cover"),
        "mixture 100k x 20": lambda: mixture(100_000, 20),
        "Gaussian 50k x 20": lambda: gaussian(50_000, 20),
        "aloi 50k x 27": lambda: tabular(folder, "aloi"),
        "campaign 41k x 62": lambda: tabular(folder, "campaign"),
        "Gaussian 30k x 256": lambda: gaussian(30_000, 256),
    }
    return {name: (make, 20, "euclidean") for name, make in makers.items()}


def other_workloads() -> dict:
    """Other k, metrics and shapes, each where a tree suits and where a scan does."""
    shapes = {
        "mixture 200k x 3": lambda: mixture(200_000, 3),
        "Gaussian 20k x 32": lambda: gaussian(20_000, 32),
    }
    workloads = {}
    for name, make in shapes.items():
        workloads |= {f"{name}, k = {k}": (make, k, "euclidean") for k in (5, 100)}
        workloads[f"{name}, sorted"] = (lambda make=make: sorted_rows(make()), 20, "euclidean")
    for metric in ("manhattan", "cosine"):
        workloads[f"mixture 50k x 3, {metric}"] = (lambda: mixture(50_000, 3), 20, metric)
        workloads[f"Gaussian 20k x 32, {metric}"] = (shapes["Gaussian 20k x 32"], 20, metric)
    return workloads | {
        "Gaussian 200 x 10": (lambda: gaussian(200, 10), 20, "euclidean"),
        "Gaussian 5,000 x 1,500": (lambda: gaussian(5000, 1500), 20, "euclidean"),
        "binary 30k x 16": (lambda: binary(30_000, 16), 20, "euclidean"),
        "binary 30k x 64": (lambda: binary(30_000, 64), 20, "euclidean"),
    }

"""The data that asv and the scripts measure on."""

from pathlib import Path

import numpy as np
import pandas as pd

MINUTE = 60 * 10**9
START = np.datetime64("2024-01-01", "ns")


def labelled_mixture(
    rows: int, columns: int, widths: tuple[float, float] = (0.3, 2), noise_share: float = 0.02
) -> tuple[np.ndarray, np.ndarray]:
    """Twenty Gaussian clusters of different widths, and whether each row is uniform noise."""
    rng = np.random.default_rng(0)
    centres, deviations = rng.uniform(-10, 10, (20, columns)), rng.uniform(*widths, 20)
    cluster = rng.integers(20, size=rows)
    X = centres[cluster] + deviations[cluster, None] * rng.standard_normal((rows, columns))
    noise = rng.random(rows) < noise_share
    X[noise] = rng.uniform(-15, 15, (noise.sum(), columns))
    return X, noise


def mixture(rows: int, columns: int) -> np.ndarray:
    return labelled_mixture(rows, columns)[0]


def frame(rows: int) -> pd.DataFrame:
    """A mixture of 15 columns, and five text columns of 3 to 20,000 values."""
    rng, table = np.random.default_rng(0), pd.DataFrame(mixture(rows, 15)).add_prefix("x")
    for count in (3, 10, 50, 1000, 20_000):
        values = np.array([f"value {at}" for at in range(min(count, rows // 10))], object)
        table[f"one of {count}"] = rng.choice(values, rows)
    return table


def gaussian(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns))


def decaying_spectrum(rows: int, columns: int) -> np.ndarray:
    """Float32 rows whose variance falls from axis to axis, as that of embeddings does."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((columns, columns)))[0].astype(np.float32)
    spreads = np.arange(1, columns + 1, dtype=np.float32) ** -0.75
    return rng.standard_normal((rows, columns), np.float32) @ (spreads[:, None] * axes)


def binary(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2, size=(rows, columns)).astype(float)


def embeddings(
    rows: int, columns: int = 128, intrinsic: int = 12, clusters: int = 50
) -> np.ndarray:
    """Overlapping clusters, each near a flat of its own, and 0.5% of rows pushed off their flat."""
    rng = np.random.default_rng(0)
    X = 0.1 * rng.standard_normal((rows, columns), np.float32)
    cluster = rng.integers(clusters, size=rows)
    for c in range(clusters):
        members = np.flatnonzero(cluster == c)
        basis = rng.standard_normal((intrinsic, columns)) * rng.uniform(0.7, 1.4) / intrinsic**0.5
        X[members] += rng.standard_normal((len(members), intrinsic)) @ basis
        X[members] += rng.standard_normal(columns)
    pushed = np.flatnonzero(rng.random(rows) < 0.005)
    X[pushed] += rng.uniform(0.2, 1, (len(pushed), 1)) * rng.standard_normal((len(pushed), columns))
    return X


def histograms(rows: int, rng: np.random.Generator) -> np.ndarray:
    return rng.dirichlet(np.ones(64), rows)


def day_of_vehicles(day: int, n_records: int, rng: np.random.Generator) -> np.ndarray:
    """Sorted timestamps that follow a daily cycle."""
    cycle = 1.1 - np.cos(2 * np.pi * np.arange(1440) / 1440)
    minutes = np.repeat(np.arange(1440), rng.multinomial(n_records, cycle / cycle.sum()))
    elapsed = (day * 1440 + minutes) * MINUTE + rng.integers(MINUTE, size=n_records)
    elapsed.sort()
    return START + elapsed.view("m8[ns]")


def vehicles(days: int, per_day: int, rng: np.random.Generator) -> np.ndarray:
    return np.concatenate([day_of_vehicles(day, per_day, rng) for day in range(days)])


def dense_graph(vertices: int) -> np.ndarray:
    one_way = np.triu(np.random.default_rng(0).random((vertices, vertices)) < 0.5)
    return one_way + one_way.T


def graph_with_hubs(vertices: int):
    from scipy import sparse

    ends = (vertices * np.random.default_rng(0).random((2, 3 * vertices)) ** 3).astype(np.int32)
    one_way = sparse.coo_array((np.ones(3 * vertices, bool), ends), shape=(vertices, vertices))
    return one_way + one_way.T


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

"""Slow references for AutoDetector, ABOD and explain.

They share no code and no constant with the package, so give them rows that tie exactly or not at
all.
"""

from itertools import combinations

import numpy as np

from tests.naive import distances


def angle_score(row, neighbors, copies=0):
    """ABOD's score from the neighbouring rows that differ from `row`; inf if no pair differs."""
    values, weights = [], []
    for a, b in combinations(neighbors - row, 2):
        values.append((a @ b) / ((a @ a) * (b @ b)))
        weights.append(1 / np.sqrt((a @ a) * (b @ b)))
    if len(set(values)) < 2:
        return np.inf
    mean = np.average(values, weights=weights)
    variance = np.average((np.array(values) - mean) ** 2, weights=weights)
    return variance**-0.25 * len(neighbors) / (len(neighbors) + copies)


def other_neighbors(X, row, k, metric):
    """The rows of the k nearest distinct points that differ from `row`, ties included."""
    to_rows = distances([row], X, metric)[0]
    to_points = np.sort(distances([row], np.unique(X, axis=0), metric)[0])
    return X[(to_rows > 0) & (to_rows <= to_points[to_points > 0][:k][-1])]


def abod(X, Q, k, metric="euclidean"):
    if metric == "cosine":
        X, Q = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (X, Q))
    copies = np.maximum((distances(Q, X, metric) == 0).sum(axis=1) - 1, 0)
    return np.array(
        [
            angle_score(q, other_neighbors(X, q, k, metric), c)
            for q, c in zip(Q, copies, strict=True)
        ]
    )


def shares(X, Q, k, metric="euclidean"):
    if metric == "cosine":
        X, Q = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (X, Q))
    out = np.empty(Q.shape)
    for i, row in enumerate(Q):
        gaps = np.abs(other_neighbors(X, row, k, metric) - row)
        if metric == "chebyshev":
            gaps = np.where(gaps == gaps.max(axis=1, keepdims=True), gaps, 0)
        elif metric != "manhattan":
            gaps = gaps**2
        out[i] = gaps.sum(axis=0) / gaps.sum()
    return out


def reference_distances(rows, references, central, spacings, near, wide):
    out = []
    for to_all in distances(rows, references, "manhattan"):
        others, remote = (np.sort(d)[int(d.min() == 0) :] for d in (to_all, to_all[central]))
        spacing = spacings[to_all <= others[near - 1]].mean()
        out.append([remote[:wide].mean(), others[:near].mean(), spacing])
    return np.array(out).T


def key_of(row, splits, sizes):
    """A row's line in a table. A feature of -1 is no split, and a cut of -1 parts all codes."""
    digits = [(row[f], sizes[f]) if c < 0 else (int(row[f] > c), 2) for f, c in splits if f >= 0]
    return np.ravel_multi_index(*zip((0, 1), *digits, strict=True))


def held_out_gain(keys, residuals):
    """The squared error saved by predicting each row from the others of its key, and one zero."""
    saved = 0.0
    for i in np.flatnonzero(~np.isnan(residuals)):
        others = residuals[(keys == keys[i]) & (np.arange(len(keys)) != i) & ~np.isnan(residuals)]
        saved += residuals[i] ** 2 - (residuals[i] - np.append(others, 0).mean()) ** 2
    return saved

"""Slow references for AutoDetector, ABOD and explain. They share no code with the package."""

from itertools import combinations

import numpy as np
from scipy.stats import norm, truncnorm

from tests.naive import TIE, distances


def angle_score(row, neighbors, copies=0):
    """ABOD's score from the neighbouring rows that differ from `row`."""
    values, weights = [], []
    for a, b in combinations(neighbors - row, 2):
        values.append((a @ b) / ((a @ a) * (b @ b)))
        weights.append(1 / np.sqrt((a @ a) * (b @ b)))
    mean = np.average(values, weights=weights)
    variance = np.average((np.array(values) - mean) ** 2, weights=weights)
    variance = max(variance, 1e-18 * max(weights) ** 2)
    return variance**-0.25 * len(neighbors) / (len(neighbors) + copies)


def other_neighbors(X, row, k, metric):
    """The rows of the k nearest distinct points that differ from `row`, ties included."""
    to_rows = distances([row], X, metric)[0]
    to_points = np.sort(distances([row], np.unique(X, axis=0), metric)[0])
    return X[(to_rows > 0) & (to_rows <= to_points[to_points > 0][:k][-1] * TIE)]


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
            gaps = np.where(gaps * TIE >= gaps.max(axis=1, keepdims=True), gaps, 0)
        elif metric != "manhattan":
            gaps = gaps**2
        out[i] = gaps.sum(axis=0) / gaps.sum()
    return out


def reference_distances(rows, references, central, spacings, near, wide):
    out = []
    for to_all in distances(rows, references, "manhattan"):
        others, remote = (np.sort(d)[int(d.min() == 0) :] for d in (to_all, to_all[central]))
        spacing = spacings[to_all <= others[near - 1] * (1 + 1e-5)].mean()
        out.append([remote[:wide].mean(), others[:near].mean(), spacing])
    return np.array(out).T


def scaled_column(column):
    """The values and leads of a column that has few enough rows for each to be a knot."""
    n, median = len(column), np.quantile(column, 0.5, method="lower")
    stretches = [norm.ppf([(column < v).mean(), (column <= v).mean()]) for v in column]
    scores = np.array([truncnorm.mean(*ends) for ends in stretches])
    others = np.sort(column[column != median])
    skipped = min(5, (len(others) + 14) // 20)
    low, high = min(others[skipped], median), max(others[-1 - skipped], median)
    clipped = np.clip(column, *np.sort(column)[[-(-n // 100), -1 - -(-n // 100)]])
    span = max(scores[column == high][0] - scores[column == low][0], 1)
    deviation = max(1.25 * np.abs(clipped - clipped.mean()).mean(), 0.25 * (high - low) / span)
    values = 0.37 * scores + 0.63 * 1.6 * np.arcsinh((column - median) / deviation / 1.6)
    return values, np.abs(column - np.clip(column, low, high)) / (high - low)

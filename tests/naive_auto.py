"""Slow references for AutoDetector, ABOD and explain. They share no code with the package."""

from itertools import combinations

import numpy as np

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


def auto_scores(X, Q, references=None):
    """AutoDetector's scores of Q. X has no constant column; `references` are some of its rows."""
    references = X if references is None else references
    n, columns = X.shape
    ordered, cut = np.sort(X, axis=0), int(np.ceil(n / 100))
    low, high = ordered[cut], ordered[-1 - cut]
    clipped = np.where(low < high, np.clip(X, low, high), X)
    scale = np.abs(clipped - clipped.mean(axis=0)).mean(axis=0)
    R, Q = (2 * np.arcsinh((M - np.median(X, axis=0)) / scale / 2) for M in (references, Q))

    size = np.abs(R).sum(axis=1)
    central = R[size <= np.quantile(size, 0.75) * TIE]
    if np.ptp(central, axis=0).any():
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(central.T)))
        variances, ridge = variances / variances.mean(), 0.1
        while (variances / (variances + ridge)).sum() > len(central) / (4 * np.sqrt(columns)):
            ridge *= 1.25
        matrix = axes @ np.diag(np.maximum(np.sqrt(ridge / (variances + ridge)), 0.2)) @ axes.T
        R, Q = (np.array([(row[:, None] * matrix).sum(axis=0) for row in M]) for M in (R, Q))

    near = max(1, min(12, len(R) // 3))
    wide = max(len(R) // 6, near)
    to_points = np.sort(distances(R, np.unique(R, axis=0), "manhattan"), axis=1)
    spacings = to_points[:, 1 : near + 1].mean(axis=1)

    def measure(row):
        to_all = distances([row], R, "manhattan")[0]
        to_others = np.sort(to_all)[int(to_all.min() == 0) :]
        spacing = spacings[to_all <= to_others[near - 1] * TIE].mean()
        return to_others[:wide].mean(), to_others[:near].mean(), spacing

    (r_wide, r_near, r_spacing), (q_wide, q_near, q_spacing) = (
        np.array([measure(row) for row in M]).T for M in (R, Q)
    )
    usual = max(np.quantile(r_wide, 0.9), r_wide.mean()) or 1
    usual_ratio = max(np.quantile(r_near / (r_spacing + usual / 100), 0.9), 1)
    local = q_near / (q_spacing + usual / 100) / (1.5 * usual_ratio)
    return ((q_wide / usual) ** 4 + local**8) ** 0.25

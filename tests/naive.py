"""Slow references, written from the definitions. They share no code with the package."""

from functools import cached_property

import numpy as np
from scipy.special import erf

TIE = 1 + 1e-9
RATIOS = ["LOF", "INFLO", "FINFLO", "COF"]
METRICS = ["euclidean", "manhattan", "chebyshev", "cosine"]


def distances(A, B, metric="euclidean"):
    """All pairs. Copies are at exactly zero."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    if metric == "haversine":
        (a, b), (c, d) = A.T[:, :, None], B.T
        east = np.cos(c) * np.sin(d - b)
        north = np.cos(a) * np.sin(c) - np.sin(a) * np.cos(c) * np.cos(d - b)
        up = np.sin(a) * np.sin(c) + np.cos(a) * np.cos(c) * np.cos(d - b)
        arcs = np.arctan2(np.hypot(east, north), up)
        return np.where(arcs < 1e-14, 0, arcs)
    if metric == "cosine":
        # Zero rows get an axis of their own, at a right angle to all other rows.
        A, B = (np.c_[M, ~M.any(axis=1)] for M in (A, B))
        A, B = (M / np.abs(M).max(axis=1, keepdims=True) for M in (A, B))
        A, B = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (A, B))
    out = np.empty((len(A), len(B)))
    for i, row in enumerate(A):
        gaps = np.abs(B - row)
        widest = gaps.max(axis=1)
        if metric == "manhattan":
            out[i] = gaps.sum(axis=1)
        elif metric == "chebyshev":
            out[i] = widest
        else:
            unit = np.ldexp(1.0, np.frexp(widest)[1])  # keeps the squares in range
            out[i] = unit * np.sqrt(((gaps / unit[:, None]) ** 2).sum(axis=1))
    return np.where(out <= 2.0**-48, 0, out**2 / 2) if metric == "cosine" else out


class Model:
    """Neighbourhoods and scores over rows, from the full distance matrix."""

    def __init__(self, X, k, metric="euclidean", scored=True):
        """With too few points a score takes half of the others, and a bare graph all of them."""
        self.X, self.metric = X, metric
        self.D = distances(X, X, metric)
        self.distinct = np.flatnonzero((self.D == 0).argmax(axis=1) == np.arange(len(X)))
        self.k, self.k_rows = min(k, len(self.distinct) - 1), min(k, len(X) - 1)
        if scored and 1 < self.k == len(self.distinct) - 1:
            self.k //= 2
        is_halved = 1 < self.k_rows == len(X) - 1 and (k >= len(X) or len(X) >= 12)
        self.k_scored_rows = self.k_rows // 2 if is_halved else self.k_rows
        self.kdist = np.sort(self.D[:, self.distinct], axis=1)[:, self.k]
        self.N = (self.kdist[:, None] * TIE >= self.D) & ~np.eye(len(X), dtype=bool)
        self.reverse_counts = self.N.sum(axis=0)
        self.reach = mean(np.maximum(self.kdist, self.D), self.N)

    def scores(self, name):
        if self.k == 0 and name != "ODIN":
            return np.full(len(self.X), 1.0 if name in RATIOS else 0.0)
        others = self.D + np.diag(np.full(len(self.X), np.inf))
        return self._scores(name, others, self.kdist, self.N, self.N.T)

    def new_scores(self, name, Q):
        D = distances(Q, self.X, self.metric)
        kdist = np.sort(D[:, self.distinct], axis=1)[:, max(self.k, 1) - 1]
        N, R = kdist[:, None] * TIE >= D, self.kdist * TIE >= D
        known = self.scores(name)[D.argmin(axis=1)]
        return np.where(D.min(axis=1) == 0, known, self._scores(name, D, kdist, N, R))

    @np.errstate(all="ignore")
    def _scores(self, name, D, kdist, N, R):
        if name.startswith("KNN"):
            nearest = np.sort(D, axis=1)[:, : self.k_scored_rows]
            return nearest.mean(axis=1) if name == "KNN mean" else nearest[:, -1]
        if name == "ODIN":
            return 1 / (1 + R.sum(axis=1))
        if name == "LoOP":
            norm = np.sqrt(np.mean(self._excesses(self.D, self.N) ** 2))
            excesses = self._excesses(D, N)
            return np.where(excesses > 0, erf(excesses / (2 * np.sqrt(2) * norm)), 0)
        if name == "COF":
            score = (self._own_chains if N is self.N else self._chains(D, N)) / mean(
                self._own_chains, N
            )
        elif name == "LOF":
            score = mean(1 / self.reach, N) * mean(np.maximum(self.kdist, D), N)
        elif name == "INFLO":
            score = mean(1 / self.kdist, N | R) * kdist
        else:
            lcf = mean(self.kdist, N) / kdist
            few = R.sum(axis=1) < self.reverse_counts.mean()
            density = mean(1 / self.kdist + np.exp(-self.kdist), N | (R & few[:, None]))
            score = np.where(lcf * TIE >= 1, 1 / lcf, density / (1 / kdist + np.exp(-kdist)))
        return np.minimum(score, 1e300)

    def _excesses(self, D, N):
        ratios = spreads(D, N) / mean(spreads(self.D, self.N), N)
        return np.where(ratios > TIE, np.minimum(ratios - 1, 1e140), 0)

    @cached_property
    def _own_chains(self):
        return self._chains(self.D, self.N)

    def _chains(self, D, N):
        chains = np.zeros(len(D))
        for p in range(len(D)):
            outside = self.distinct[N[p, self.distinct] & (D[p, self.distinct] > 0)]
            k, links, reach = min(max(self.k, 1), len(outside)), [], D[p, outside]
            while len(links) < k:
                joining = reach <= (link := reach.min()) * TIE
                links += [link] * np.count_nonzero(joining)
                reach = np.minimum(reach, self.D[outside[joining]][:, outside].min(axis=0))
                outside, reach = outside[~joining], reach[~joining]
            chains[p] = sum(links[i] * (2 * (k - i) / (k * (k + 1))) for i in range(k))
        return chains

    def kneighbors(self):
        others = self.D + np.diag(np.full(len(self.X), np.inf))
        indices = np.argsort(others, axis=1, kind="stable")[:, : self.k_rows]
        return np.take_along_axis(others, indices, axis=1), indices


def spreads(D, N):
    unit = np.where(N, D, 0).max(axis=1)
    return np.nan_to_num(unit * np.sqrt(mean((D / unit[:, None]) ** 2, N)))


def mean(values, members):
    return np.where(members, values, 0).sum(axis=1) / members.sum(axis=1)

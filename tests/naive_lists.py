"""LOCI and SLOM over rows, from their definitions."""

import numpy as np

from tests.naive import TIE, distances


def _neighbors(D, is_first, k):
    """For each line of distances, the rows up to the k-th distinct point that is not its own."""
    reaches = [np.sort(line[is_first & (line > 0)])[:k].max(initial=0) for line in D]
    return np.array(reaches)[:, None] * TIE >= D


def _are_first(D):
    return (D == 0).argmax(axis=1) == np.arange(len(D))


def loci(X, k, Q):
    D = distances(X, X)
    k = min(k, max(_are_first(D).sum() - 1, 1))
    listed = np.where(_neighbors(D, _are_first(D), k), D, np.inf)

    def score(line):
        is_new, best = line.min() > 0, 0.0
        for r in np.unique(line[_neighbors(line[None], _are_first(D), k)[0]]):
            own = np.sum(line <= r / 2 * TIE) + is_new
            counts = [*(listed[line <= r * TIE] <= r / 2 * TIE).sum(axis=1), *[own] * int(is_new)]
            if len(counts) >= 20 and np.std(counts) > 0:
                best = max(best, (np.mean(counts) - own) / np.std(counts))
        return best

    return np.array([*map(score, distances(Q, X))])


def slom(X, k, Q, metric="euclidean"):
    """The first two columns are the place."""
    is_first = _are_first(distances(X[:, :2], X[:, :2], metric))

    def around(row):
        near = _neighbors(distances([row[:2]], X[:, :2], metric), is_first, k)[0]
        near[np.flatnonzero((row == X).all(axis=1))[:1]] = False
        return near

    def trimmed(row):
        apart = np.sort(distances([row[2:]], X[around(row), 2:])[0])
        return apart[: max(len(apart) - 1, 1)].mean()

    known = np.array([*map(trimmed, X)])

    def score(row):
        own, others = trimmed(row), known[around(row)]
        mean = (every := np.append(others, own)).mean()
        lead = abs(np.sum(every > mean * TIE) - np.sum(every * TIE < mean))
        return own * max(lead, 1) / max(len(others) - 1, 1) / (1 + others.mean())

    return np.array([*map(score, Q)])

"""PCOD by its definition, on the full distance matrix."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist


def distances(A, B, metric):
    if metric == "cosine":
        A, B = (M / np.linalg.norm(M, axis=1, keepdims=True) for M in (A, B))
        halved = cdist(A, B, "sqeuclidean") / 2
        return np.where(halved < 1e-28, 0.0, halved)
    return cdist(A, B, {"manhattan": "cityblock"}.get(metric, metric))


def spread(to_others):
    far, near = to_others.max(), to_others.min()
    return far if far <= near * (1 + 1e-9) else far - near


def join_levels(X, metric="euclidean", relative=True, new=None):
    """The least s that joins each pair of rows, and each new row to each row."""
    D = distances(X, X, metric)
    spreads = np.array([spread(np.delete(row, i)) if relative else 1 for i, row in enumerate(D)])
    levels = D / np.minimum.outer(spreads, spreads)
    if new is None:
        return levels
    rows = distances(new, X, metric)
    return levels, [row / np.minimum(spread(row) if relative else 1, spreads) for row in rows]


def by_every_subset(own, levels, others, count):
    """The least s at which a row and `count` of `others` are all joined."""
    subsets = np.array(list(combinations(others, count)))
    inside = levels[subsets[:, :, None], subsets[:, None, :]].max(axis=(1, 2))
    return np.maximum(own[subsets].max(axis=1), inside).min()


def by_backtracking(own, levels, others, count, reached=0.0, best=np.inf):
    """The same for larger inputs: a subset is dropped once it is no better than the best."""
    if count == 0:
        return reached
    others = others[own[others] < best]
    others = others[np.argsort(own[others])]
    for i, row in enumerate(others[: max(0, len(others) - count + 1)]):
        if max(reached, own[row]) >= best:
            break
        joined = np.maximum(own, levels[row])
        best = by_backtracking(
            joined, levels, others[i + 1 :], count - 1, max(reached, own[row]), best
        )
    return best


def pcod(X, size, new=None, least=by_backtracking, **options):
    """The scores of the rows of X, or else of `new` rows, of which none may be in X."""
    rows = np.arange(len(X))
    if new is None:
        levels = join_levels(X, **options)
        return np.array([least(levels[i], levels, np.delete(rows, i), size - 1) for i in rows])
    levels, own_levels = join_levels(X, new=new, **options)
    return np.array([least(own, levels, rows, size - 1) for own in own_levels])

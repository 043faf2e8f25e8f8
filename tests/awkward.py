"""Seeded inputs of the kinds that break neighbour searches, and a check against the references."""

import warnings
from unittest.mock import patch

import numpy as np

from fastoutlier import COF, FINFLO, INFLO, KNN, LOF, ODIN, LoOP, knn_graph
from fastoutlier.index import plan
from tests import naive

DETECTORS = {
    "LOF": LOF,
    "INFLO": INFLO,
    "FINFLO": FINFLO,
    "ODIN": ODIN,
    "COF": COF,
    "LoOP": LoOP,
    "KNN": KNN,
    "KNN mean": lambda *arguments, **keywords: KNN(*arguments, method="mean", **keywords),
}
EDGE_SIZES = [
    2,
    3,
    4,
    5,
    21,
    22,
    31,
    32,
    33,
    63,
    64,
    65,
    95,
    96,
    97,
    127,
    128,
    129,
    255,
    256,
    257,
    513,
]


def gaussian(rng, shape):
    return rng.standard_normal(shape)


def lattice(rng, shape):
    return rng.integers(1, rng.choice([3, 4, 9]), shape) * rng.choice([1, 0.1, 1 / 3])


def copies(rng, shape):
    points = gaussian(rng, (rng.integers(1, 1 + max(1, shape[0] // 3)), shape[1]))
    return points[rng.integers(len(points), size=shape[0])]


def near_copies(rng, shape):
    return copies(rng, shape) * (1 + 10.0 ** -rng.integers(5, 16) * gaussian(rng, shape))


def last_bits(rng, shape):
    """Copies, of either type, whose cells may be one place off."""
    X = copies(rng, shape).astype(rng.choice(["f4", "f8"]))
    return np.where(rng.random(shape) < 0.3, np.nextafter(X, 0), X)


def bursts(rng, shape):
    return gaussian(rng, shape) + rng.integers(10, size=(shape[0], 1)) * 10.0 ** rng.integers(6, 11)


def singles(rng, shape):
    return rng.choice([gaussian, lattice, copies])(rng, shape).astype(np.float32)


def far_clusters(rng, shape):
    centres = gaussian(rng, (3, shape[1])) * 10.0 ** rng.integers(3, 13)
    return centres[rng.integers(3, size=shape[0])] + gaussian(rng, shape)


def wild_columns(rng, shape):
    offsets = rng.choice([0, 1.7e9], shape[1], p=[0.8, 0.2])
    return gaussian(rng, shape) * 10.0 ** rng.integers(-9, 10, shape[1]) + offsets


def extreme(rng, shape):
    return rng.choice([gaussian, lattice])(rng, shape) * 10.0 ** rng.choice(
        [-290, -160, -40, 40, 160, 280]
    )


def heavy_tails(rng, shape):
    return gaussian(rng, shape) * 10.0 ** rng.uniform(-1, rng.choice([1, 8, 60]), (shape[0], 1))


def sentinels(rng, shape):
    X = gaussian(rng, shape)
    X[rng.random(shape) < 2 / X.size] = rng.choice([-9999, 1e12, 3e38, 1e200])
    return X


def shells(rng, shape):
    """Many distances from the centre that differ by about the filters' rounding."""
    X = gaussian(rng, shape)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    X *= 1 + 10.0 ** -rng.integers(3, 9) * rng.random((shape[0], 1))
    X[rng.integers(shape[0], size=2)] *= 1e-12
    return X


def low_rank(rng, shape):
    rank = rng.choice([1, 3, 12, 63])
    return gaussian(rng, (shape[0], rank)) @ gaussian(rng, (rank, shape[1]))


def decaying_spectrum(rng, shape):
    spreads = np.arange(1, shape[1] + 1) ** -rng.choice([0.3, 1, 3])
    return (gaussian(rng, shape) * spreads) @ np.linalg.qr(gaussian(rng, (shape[1],) * 2))[0]


def off_the_axes(rng, shape):
    """A few rows leave the flat that holds the others."""
    strays = (rng.random((shape[0], 1)) < 0.04) * 10.0 ** rng.uniform(-2, 1.5, (shape[0], 1))
    return low_rank(rng, shape) + strays * gaussian(rng, shape)


def one_huge_row(rng, shape):
    X = decaying_spectrum(rng, shape)
    X[rng.integers(shape[0])] *= rng.choice([30, 1e3, 1e9, 3e38])
    return X


WIDE_KINDS = [low_rank, decaying_spectrum, off_the_axes, one_huge_row]
KINDS = [
    gaussian,
    lattice,
    copies,
    near_copies,
    far_clusters,
    wild_columns,
    extreme,
    heavy_tails,
    sentinels,
    shells,
    last_bits,
    bursts,
    singles,
]
# On the others, rounding to unit length moves rows by more than the gaps between them.
COSINE_KINDS = [gaussian, lattice, copies, extreme, heavy_tails, shells, one_huge_row]


def places_apart(A, B):
    """For each pair of rows, the most units of the last place by which a cell differs."""
    out = np.empty((len(A), len(B)))
    for i, row in enumerate(A):
        units = np.spacing(np.maximum(np.abs(row), np.abs(B))).astype(float)
        with np.errstate(over="ignore"):
            out[i] = (np.abs(B.astype(float) - row) / units).max(axis=1)
    return out


def as_copies(X, rows):
    """Each row as the first of X that it is within two places of. None if "a few" is in doubt."""
    apart = places_apart(rows, X)
    if ((apart > 2) & (apart < 20)).any():
        return None
    return np.where((apart <= 2).any(axis=1)[:, None], X[(apart <= 2).argmax(axis=1)], rows)


def check(seed, names=DETECTORS):
    """Raise AssertionError if any result on this seed's input differs from the references."""
    rng = np.random.default_rng(seed)
    metric, kind = str(rng.choice(naive.METRICS)), KINDS[seed % len(KINDS)]
    if is_wide := seed % 7 == 6:
        metric = str(rng.choice(["euclidean", "cosine"]))
        kind = rng.choice(WIDE_KINDS) if rng.random() < 0.7 else kind
    if metric == "cosine" and kind not in COSINE_KINDS:
        metric = "euclidean"
    n = int(rng.choice(EDGE_SIZES) if rng.random() < 0.6 else rng.integers(2, 400))
    widths = [63, 64, 65, 129, 200, 300] if is_wide else [1, 2, 3, 4, 5, 8, 9, 17, 33]
    rows = kind(rng, (n + 35, int(rng.choice(widths))))
    X, Q = rows[:n], rows[n - 2 :]
    k, strategy = (
        int(rng.choice([1, 2, 3, 5, 10, 20, 31, 32, 33, 70])),
        "coded scan" if is_wide else rng.choice(["tree", "tree", "scan", "pruned scan"]),
    )
    note = f"seed {seed}: {kind.__name__} {X.shape}, k={k}, {metric}, {strategy}"
    # Near-parallel rows lose digits to rounding, in the references as here.
    tolerance = 1e-6 if metric == "cosine" else 1e-10

    def same(found, expected, atol=0):
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=atol, err_msg=note)

    model = naive.Model(X, k, metric)
    with patch.object(plan, "STRATEGY", strategy), warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "n_neighbors=")
        graph = knn_graph(X, k + int(rng.choice([0, 0, 7])), metric=metric).with_neighbors(k)
        bare = naive.Model(X, k, metric, scored=False) if model.k < k else model
        same(graph.k_distances, bare.kdist)
        same(graph.kneighbors()[0], model.kneighbors()[0])
        np.testing.assert_array_equal(graph.reverse_counts, bare.reverse_counts, note)
        meant = Q
        if metric != "cosine":
            merged, meant = as_copies(X, X), as_copies(X, Q)
            if merged is None or meant is None:
                return
            if (merged != X).any() or (meant != Q).any():
                if kind is not last_bits:  # which copy stands for the others would matter
                    return
                model, tolerance = naive.Model(merged, k, metric), 1e4 * np.finfo(X.dtype).eps
        for name in names:
            fitted = DETECTORS[name](k).fit(graph)
            atol = tolerance * (name == "LoOP")  # it subtracts 1 from a ratio
            same(fitted.outlier_scores_, model.scores(name), atol)
            same(-fitted.score_samples(Q), model.new_scores(name, meant), atol)

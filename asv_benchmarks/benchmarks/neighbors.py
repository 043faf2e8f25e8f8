"""The exact search and the detectors on its graph: time, memory, start-up and accuracy."""

import os

import numpy as np
from sklearn.metrics import roc_auc_score

import fastoutlier

SMALL = os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1"
SHAPES = {"narrow": (1_000_000, 3), "clustered": (100_000, 20), "wide": (20_000, 128)}


def make_data(shape):
    """Clusters of different widths (one, if wide), and whether each row is uniform noise."""
    rows, columns = SHAPES[shape]
    rows //= 20 if SMALL else 1
    rng = np.random.default_rng(0)
    cluster = rng.integers(1 if shape == "wide" else 20, size=rows)
    X = rng.uniform(-10, 10, (20, columns))[cluster]
    X += rng.uniform(0.3, 2, (20, 1))[cluster] * rng.standard_normal((rows, columns))
    noise = rng.random(rows) < 0.02
    X[noise] = rng.uniform(-15, 15, (noise.sum(), columns))
    return X, noise


def compile_kernels():
    for columns in (3, 64):
        X = np.random.default_rng(0).standard_normal((3000, columns))
        for name in Detectors.params:
            getattr(fastoutlier, name)().fit(X).score_samples(X + 0.1)


class Search:
    params = tuple(SHAPES)
    param_names = ("data",)

    def setup_cache(self):
        compile_kernels()

    def setup(self, shape):
        self.X, _ = make_data(shape)
        fastoutlier.LOF().fit(self.X[:1000])  # loads the kernels

    def time_lof_fit(self, shape):
        fastoutlier.LOF().fit(self.X)

    def peakmem_lof_fit(self, shape):
        fastoutlier.LOF().fit(self.X)


class Detectors:
    params = ("LOF", "INFLO", "FINFLO", "KNN")
    param_names = ("detector",)

    def setup_cache(self):
        compile_kernels()

    def setup(self, name):
        X, self.noise = make_data("narrow")
        self.new, self.graph = X[::4] + 0.01, fastoutlier.knn_graph(X)
        self.model = getattr(fastoutlier, name)().fit(self.graph)

    def time_fit_on_graph(self, name):
        getattr(fastoutlier, name)(10).fit(self.graph)

    def time_score_new_rows(self, name):
        self.model.score_samples(self.new)

    def time_score_one_row(self, name):
        self.model.score_samples(self.new[:1])

    def track_roc_auc(self, name):
        return roc_auc_score(self.noise, self.model.outlier_scores_)


class StartUp:
    def setup_cache(self):
        compile_kernels()

    def timeraw_import_and_fit(self):
        return "import numpy, fastoutlier; fastoutlier.LOF().fit(numpy.random.rand(1000, 10))"

"""The exact search and the detectors on its graph: time, memory, start-up and accuracy."""

from sklearn.metrics import roc_auc_score

import fastoutlier

from .timing import sized
from .workloads import (
    decaying_spectrum,
    gaussian,
    labelled_mixture,
    mixture,
)

SHAPES = {
    "narrow": (mixture, sized(1_000_000, 50_000), 3),
    "clustered": (mixture, sized(100_000, 5_000), 20),
    "wide": (gaussian, sized(20_000, 1_000), 128),
    "embeddings": (decaying_spectrum, sized(50_000, 1_000), 384),
}


def compile_kernels():
    fastoutlier.LOF().fit(decaying_spectrum(sized(25_000, 100), 384))
    for columns in (3, 64):
        X = gaussian(3000, columns)
        for name in Detectors.params:
            if hasattr(fastoutlier, name):
                getattr(fastoutlier, name)().fit(X).score_samples(X + 0.1)


class Search:
    params = tuple(SHAPES)
    param_names = ("data",)

    def setup_cache(self):
        compile_kernels()

    def setup(self, shape):
        make, rows, columns = SHAPES[shape]
        self.X = make(rows, columns)
        fastoutlier.LOF().fit(self.X[:1000])  # loads the kernels

    def time_lof_fit(self, shape):
        fastoutlier.LOF().fit(self.X)

    def peakmem_lof_fit(self, shape):
        fastoutlier.LOF().fit(self.X)


class Detectors:
    params = ("LOF", "INFLO", "FINFLO", "KNN", "COF", "LoOP")
    param_names = ("detector",)

    def setup_cache(self):
        compile_kernels()

    def setup(self, name):
        if not hasattr(fastoutlier, name):
            raise NotImplementedError  # asv skips a detector that the commit lacks
        X, self.noise = labelled_mixture(*SHAPES["narrow"][1:])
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

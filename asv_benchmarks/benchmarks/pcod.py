"""PCOD on a mixture of Gaussians, at the paper's clique size and a larger one."""

import os

import numpy as np
from sklearn.datasets import make_blobs

from fastoutlier import PCOD

N_ROWS = 5_000 if os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1" else 200_000


class Pcod:
    params = (2, 5)
    param_names = ("min_clique_size",)
    timeout = 300

    def setup_cache(self):
        X = np.random.default_rng(0).normal(size=(3000, 30))
        PCOD(5).fit(X).proximity_graph()

    def setup(self, size):
        rows = make_blobs(N_ROWS + N_ROWS // 10, n_features=6, centers=20, random_state=0)[0]
        self.X, self.new = rows[:N_ROWS], rows[N_ROWS:]
        self.detector = PCOD(size).fit(self.X)

    def time_fit(self, size):
        PCOD(size).fit(self.X)

    def time_score_new_rows(self, size):
        self.detector.score_samples(self.new)

    def time_proximity_graph(self, size):
        self.detector.proximity_graph()

    def peakmem_fit(self, size):
        PCOD(size).fit(self.X)

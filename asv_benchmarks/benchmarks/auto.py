"""AutoDetector, ODIN, ABOD and FeatureBagging: time, memory, quality and explanations."""

import os

import numpy as np
from sklearn.metrics import roc_auc_score

import fastoutlier

SMALL = os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1"
ROWS = {"AutoDetector": 1_000_000, "ODIN": 200_000, "ABOD": 200_000, "FeatureBagging": 50_000}


def clusters_with_outliers(rows):
    """Ten clusters in ten columns; one row in a hundred lies twice as far from its centre."""
    rng = np.random.default_rng(0)
    outlying = np.arange(rows) % 100 == 0
    offsets = rng.standard_normal((rows, 10)) * (1 + outlying[:, None])
    return rng.uniform(-10, 10, (10, 10))[rng.integers(10, size=rows)] + offsets, outlying


class Detectors:
    params = tuple(ROWS)
    param_names = ("detector",)
    timeout = 600

    def setup_cache(self):
        for name in ROWS:
            self.setup(name)
            self.time_explain(name)
            self.time_score_new_rows(name)

    def setup(self, name):
        self.X, self.outlying = clusters_with_outliers(ROWS[name] // (50 if SMALL else 1))
        self.new = self.X[:1000] + 0.1
        self.detector = getattr(fastoutlier, name)().fit(self.X)

    def time_fit(self, name):
        getattr(fastoutlier, name)().fit(self.X)

    def time_score_new_rows(self, name):
        self.detector.score_samples(self.new)

    def time_explain(self, name):
        self.detector.explain(self.new)

    def peakmem_fit(self, name):
        del self.detector
        self.time_fit(name)

    def track_roc_auc(self, name):
        return roc_auc_score(self.outlying, self.detector.outlier_scores_)

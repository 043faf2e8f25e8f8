"""AutoDetector, ODIN, ABOD and FeatureBagging: time, memory, quality and explanations."""

from sklearn.metrics import roc_auc_score

import fastoutlier

from .timing import sized
from .workloads import frame, labelled_mixture

ROWS = {"AutoDetector": 1_000_000, "ODIN": 200_000, "ABOD": 200_000, "FeatureBagging": 50_000}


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
        self.X, self.outlying = labelled_mixture(sized(ROWS[name], ROWS[name] // 50), 10)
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


class Frames:
    def setup(self):
        if not hasattr(fastoutlier, "TableModel"):
            raise NotImplementedError  # asv skips a commit that takes no frames
        self.frame = frame(sized(1_000_000, 10_000))
        self.detector = fastoutlier.AutoDetector().fit(self.frame[:10_000])

    def time_fit(self):
        fastoutlier.AutoDetector().fit(self.frame)

    def time_score_one_row(self):
        self.detector.score_samples(self.frame[:1])

"""PCOD on a mixture of Gaussians, at the paper's clique size and a larger one."""

from fastoutlier import PCOD

from .timing import sized
from .workloads import (
    gaussian,
    mixture,
)

N_ROWS = sized(200_000, 5_000)


class Pcod:
    params = (2, 5)
    param_names = ("min_clique_size",)
    timeout = 300

    def setup_cache(self):
        X = gaussian(3000, 30)
        PCOD(5).fit(X).proximity_graph()

    def setup(self, size):
        rows = mixture(N_ROWS + N_ROWS // 10, 6)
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

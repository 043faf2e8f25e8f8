"""The approximate graph and the exact top rows, on wide rows of low intrinsic dimension."""

import fastoutlier
from fastoutlier import FINFLO, knn_graph

from .timing import sized
from .workloads import embeddings

N_ROWS = sized(100_000, 4_000)


class Approximate:
    timeout = 900  # a commit that uses pynndescent compiles it for minutes

    def setup(self):
        FINFLO(search="approximate").fit(embeddings(2000))
        self.X = embeddings(N_ROWS)

    def time_graph(self):
        knn_graph(self.X, search="approximate")

    def time_fit(self):
        FINFLO(search="approximate").fit(self.X)

    def track_missed_neighbors(self):
        return 1 - knn_graph(self.X, search="approximate").estimated_recall

    track_missed_neighbors.unit = "share"


class Top:
    def setup(self):
        if not hasattr(fastoutlier, "top_outliers"):
            raise NotImplementedError  # asv skips what the commit lacks
        self.X = embeddings(N_ROWS)
        fastoutlier.top_outliers(self.X)

    def time_top_100(self):
        fastoutlier.top_outliers(self.X, 100)

    def peakmem_top_100(self):
        fastoutlier.top_outliers(self.X, 100)

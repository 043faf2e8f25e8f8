"""Approximate FINFLO on wide rows of low intrinsic dimension."""

from fastoutlier import FINFLO

from .timing import sized
from .workloads import (
    embeddings,
)

N_ROWS = sized(100_000, 4_000)


class Approximate:
    timeout = 900  # pynndescent's first compilation takes minutes

    def setup(self):
        FINFLO(search="approximate").fit(embeddings(2000))
        self.X = embeddings(N_ROWS)

    def time_fit(self):
        FINFLO(search="approximate").fit(self.X)

    def track_missed_neighbors(self):
        return 1 - FINFLO(search="approximate").fit(self.X).estimated_recall_

    time_fit.rounds = 1
    track_missed_neighbors.unit = "share"

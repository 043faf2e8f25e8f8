"""Approximate FINFLO on wide rows of low intrinsic dimension."""

import os

import numpy as np

from fastoutlier import FINFLO

N_ROWS = 4_000 if os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1" else 100_000


def make_rows(n):
    rng = np.random.default_rng(0)
    flat = rng.standard_normal((n, 16)) + rng.standard_normal((20, 16))[rng.integers(20, size=n)]
    return flat @ rng.standard_normal((16, 128)) + 0.4 * rng.standard_normal((n, 128))


class Approximate:
    timeout = 900  # pynndescent's first compilation takes minutes

    def setup(self):
        FINFLO(search="approximate").fit(make_rows(2000))
        self.X = make_rows(N_ROWS)

    def time_fit(self):
        FINFLO(search="approximate").fit(self.X)

    def track_missed_neighbors(self):
        return 1 - FINFLO(search="approximate").fit(self.X).estimated_recall_

    time_fit.rounds = 1
    track_missed_neighbors.unit = "share"

"""Rows passing through a full SlidingWindow."""

import os

import numpy as np

from fastoutlier import FINFLO, SlidingWindow

SIZE = 1_000 if os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1" else 10_000


class Streaming:
    timeout = 300

    def setup_cache(self):
        SlidingWindow(FINFLO(), 100).update(np.eye(10))

    def setup(self):
        rng = np.random.default_rng(0)
        # Twice the window, so that a row has left before a repeat brings it back.
        self.rows, self.bits = rng.standard_normal((2 * SIZE, 10)), rng.random((2 * SIZE, 16)) < 0.5
        self.window = SlidingWindow(FINFLO(), SIZE)
        self.window.update(self.rows[SIZE:])

    def time_batch(self):
        self.window.update(self.rows)

    def time_row_by_row(self):
        for row in self.rows[:, None]:
            self.window.update(row)

    def time_ties(self):
        SlidingWindow(FINFLO(), SIZE).update(self.bits)

    def peakmem_long_stream(self):
        for _ in range(10):
            self.window.update(self.rows)

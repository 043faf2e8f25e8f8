"""Rows passing through a full SlidingWindow."""

import copy

import numpy as np

from fastoutlier import FINFLO, SlidingWindow

from .timing import sized
from .workloads import (
    binary,
    gaussian,
)

SIZE = sized(10_000, 1_000)


class Streaming:
    timeout = 300

    def setup_cache(self):
        window = SlidingWindow(FINFLO(), 100)
        window.update(gaussian(100, 10))
        copy.copy(window).update(np.eye(10))

    def setup(self):
        # Twice the window, so that a row has left before a repeat brings it back.
        self.rows, self.bits = gaussian(2 * SIZE, 10), binary(2 * SIZE, 16)
        self.window = SlidingWindow(FINFLO(), SIZE)
        self.window.update(self.rows[SIZE:])

    def time_batch(self):
        self.window.update(self.rows)

    def time_row_by_row(self):
        for row in self.rows[:, None]:
            self.window.update(row)

    def time_fill(self):
        SlidingWindow(FINFLO(), SIZE).update(self.rows[:SIZE])

    def time_resume(self):
        copy.copy(self.window).update(self.rows[:1])

    def time_ties(self):
        SlidingWindow(FINFLO(), SIZE).update(self.bits)

    def peakmem_long_stream(self):
        for _ in range(10):
            self.window.update(self.rows)

"""The KL search, and flow detection from vehicle records and from counts."""

import os

import numpy as np
import pandas as pd

from fastoutlier import KNNFS, FlowDetector, kl_neighbors

SMALL = os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1"
DAY = 86_400 * 10**9


def histograms(n_rows, seed):
    return np.random.default_rng(seed).dirichlet(np.ones(64), n_rows)


def records(n_rows, first_day, n_days):
    rng = np.random.default_rng(first_day)
    return rng.integers(first_day * DAY, (first_day + n_days) * DAY, n_rows).view("M8[ns]")


def compile_kernels():
    KNNFS(1).fit(histograms(2, 0)).update(histograms(2, 1))
    kl_neighbors(histograms(2, 0), histograms(2, 1), 1)
    FlowDetector().detect(records(1000, 0, 1))
    FlowDetector().detect(records(1000, 0, 1), np.ones(1000))


class Divergence:
    timeout = 300

    def setup_cache(self):
        compile_kernels()

    def setup(self):
        compile_kernels()
        self.queries = histograms(1000 if SMALL else 20_000, 0)
        self.library = histograms(5000 if SMALL else 50_000, 1)

    def time_kl_neighbors(self):
        kl_neighbors(self.queries, self.library, 10)

    def peakmem_kl_neighbors(self):
        kl_neighbors(self.queries, self.library, 10)

    def time_knnfs(self):
        KNNFS(10, 0.6).fit(self.library).update(self.queries)


class Vehicles:
    params = ("sorted", "shuffled")
    param_names = ("order",)
    timeout = 300

    def setup(self, order):
        compile_kernels()
        self.times = records(1_000_000 if SMALL else 50_000_000, 0, 60)
        if order == "sorted":
            self.times.view(np.int64).sort()

    def time_detect(self, order):
        FlowDetector("1h", "1min").detect(self.times)


class Counts:
    timeout = 300

    def setup(self):
        compile_kernels()
        n_locations = 4 if SMALL else 100
        times = pd.date_range("2024", periods=96 * 365, freq="15min", tz="Europe/Berlin")
        self.times = times.repeat(n_locations)
        self.counts = np.random.default_rng(0).poisson(40, len(self.times))
        self.locations = np.tile(np.arange(n_locations), len(times))

    def time_detect_a_year(self):
        FlowDetector("1h", "15min").detect(self.times, self.counts, self.locations)


class LongFeed:
    """900M records, a day per call."""

    timeout = 300

    def setup_cache(self):
        compile_kernels()

    def peakmem_feed(self):
        detector = FlowDetector("1h", "1min")
        for day in range(60):
            detector.update(records(50_000 if SMALL else 15_000_000, day, 1))
        detector.flush()

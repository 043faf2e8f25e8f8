"""The KL search, and flow detection from vehicle records and from counts."""

import numpy as np
import pandas as pd

from fastoutlier import KNNFS, FlowDetector, events, kl_neighbors

from .timing import sized
from .workloads import (
    day_of_vehicles,
    histograms,
    vehicles,
)


def compile_kernels():
    rng = np.random.default_rng(0)
    library, queries, times = histograms(2, rng), histograms(16, rng), day_of_vehicles(0, 1000, rng)
    KNNFS(1).fit(library).update(queries)
    kl_neighbors(queries, library, 1)
    FlowDetector().detect(times)
    FlowDetector().detect(times, np.ones(1000))


class Divergence:
    timeout = 300

    def setup_cache(self):
        compile_kernels()

    def setup(self):
        compile_kernels()
        rng = np.random.default_rng(0)
        self.queries = histograms(sized(20_000, 1000), rng)
        self.library = histograms(sized(50_000, 5000), rng)

    def time_kl_neighbors(self):
        kl_neighbors(self.queries, self.library, 10)

    def time_one_query(self):
        kl_neighbors(self.queries[:1], self.library, 10)

    def time_long_lists(self):
        kl_neighbors(self.queries[:1000], self.library, 200)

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
        rng = np.random.default_rng(0)
        self.times = vehicles(60, sized(50_000_000, 1_000_000) // 60, rng)
        if order == "shuffled":
            rng.shuffle(self.times.view(np.int64))

    def time_detect(self, order):
        FlowDetector("1h", "1min").detect(self.times)


class Counts:
    timeout = 300

    def setup(self):
        compile_kernels()
        n_locations = sized(100, 4)
        times = pd.date_range("2024", periods=96 * 365, freq="15min", tz="Europe/Berlin")
        self.times = times.repeat(n_locations)
        self.counts = np.random.default_rng(0).poisson(40, len(self.times))
        self.locations = np.tile(np.arange(n_locations), len(times))

    def time_detect_a_year(self):
        FlowDetector("1h", "15min").detect(self.times, self.counts, self.locations)


class Events:
    timeout = 300

    def setup(self):
        (counts := Counts()).setup()
        self.windows = FlowDetector("1h", "15min").detect(
            counts.times, counts.counts, counts.locations
        )

    def time_events_of_a_year(self):
        events(self.windows)


class LongFeed:
    """900M records, a day per call."""

    timeout = 300

    def setup_cache(self):
        compile_kernels()

    def peakmem_feed(self):
        detector, rng = FlowDetector("1h", "1min"), np.random.default_rng(0)
        for day in range(60):
            detector.update(day_of_vehicles(day, sized(15_000_000, 50_000), rng))
        detector.flush()

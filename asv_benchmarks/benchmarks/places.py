"""Places on the globe, and the two detectors that read whole neighbour lists."""

import numpy as np

from fastoutlier import LOCI, LOF, SLOM

from .timing import sized
from .workloads import mixture


def places(n):
    """Towns of several sizes all over the globe, in radians."""
    rng = np.random.default_rng(0)
    towns = np.c_[np.arcsin(rng.uniform(-0.95, 0.95, 500)), rng.uniform(-np.pi, np.pi, 500)]
    town = rng.integers(0, 500, n)
    return towns[town] + rng.normal(size=(n, 2)) * rng.uniform(0.001, 0.03, (500, 1))[town]


class Places:
    timeout = 300

    def setup(self):
        self.X = places(sized(1_000_000, 5_000))
        LOF(metric="haversine").fit(self.X[:2000])

    def time_fit(self):
        LOF(metric="haversine").fit(self.X)


class ListDetectors:
    params = ("LOCI", "SLOM")
    param_names = ("detector",)
    timeout = 300

    def setup(self, name):
        self.make, self.X = {"LOCI": LOCI, "SLOM": SLOM}[name], mixture(sized(100_000, 2_000), 4)
        self.make().fit(self.X[:500])

    def time_fit(self, name):
        self.make().fit(self.X)

    def peakmem_fit(self, name):
        self.make().fit(self.X)

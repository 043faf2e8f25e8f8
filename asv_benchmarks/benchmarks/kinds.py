"""Sparse rows, bits, weights and groups."""

import numpy as np
from scipy import sparse

from fastoutlier import LOF, AutoDetector

from .timing import sized
from .workloads import mixture


def documents(rows: int) -> sparse.csr_array:
    """Ten words a row, of Zipf's frequencies, weighted by their rarity."""
    words = np.random.default_rng(0).zipf(1.1, rows * 10) % 50_000
    weights = np.log(rows * 20 / np.bincount(words)[words])
    return sparse.csr_array((weights, (np.arange(rows).repeat(10), words)))


KINDS = {
    "sparse": (lambda: documents(sized(100_000, 3_000)), "cosine"),
    "bits": (
        lambda: np.random.default_rng(0).random((sized(50_000, 3_000), 1024)) < 0.5,
        "hamming",
    ),
}


class Kinds:
    params = tuple(KINDS)
    param_names = ("rows",)

    def setup(self, kind):
        make, self.metric = KINDS[kind]
        self.X = make()
        try:
            LOF(metric=self.metric).fit(self.X[:500])
        except (TypeError, ValueError):
            raise NotImplementedError from None  # asv skips what the commit lacks

    def time_lof_fit(self, kind):
        LOF(metric=self.metric).fit(self.X)

    def peakmem_lof_fit(self, kind):
        LOF(metric=self.metric).fit(self.X)


class WeightsAndGroups:
    def setup(self):
        if "by" not in AutoDetector().get_params():
            raise NotImplementedError
        self.X = mixture(rows := sized(1_000_000, 5_000), 4)
        self.counts = np.random.default_rng(0).integers(1, 1000, rows)
        self.grouped = np.column_stack([np.arange(rows) // 100, self.X])
        AutoDetector(by=0).fit(self.grouped[:2000])
        LOF().fit(self.X[:2000])

    def time_weights(self):
        LOF().fit(self.X, sample_weight=self.counts)

    def time_groups(self):
        AutoDetector(by=0).fit(self.grouped)

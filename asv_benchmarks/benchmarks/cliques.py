"""The clique search, on a dense random graph and a large sparse one with hubs."""

import os
from collections import deque

import numpy as np
from scipy import sparse

from fastoutlier import count_maximal_cliques, maximal_cliques, maximum_clique

SMALL = os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1"


def make_graph(kind):
    rng = np.random.default_rng(0)
    if kind == "dense":
        n = 120 if SMALL else 250
        one_way = np.triu(rng.random((n, n)) < 0.5)
    else:
        n = 20_000 if SMALL else 1_000_000
        ends = (n * rng.random((2, 3 * n)) ** 3).astype(np.int32)
        one_way = sparse.coo_array((np.ones(3 * n, bool), ends), shape=(n, n))
    return one_way + one_way.T


class Cliques:
    params = ("dense", "sparse")
    param_names = ("graph",)
    timeout = 300

    def setup_cache(self):
        count_maximal_cliques(np.ones((3, 3)))
        maximum_clique(np.ones((3, 3)))

    def setup(self, kind):
        self.setup_cache()
        self.graph = make_graph(kind)

    def time_count(self, kind):
        count_maximal_cliques(self.graph)

    def time_list(self, kind):
        deque(maximal_cliques(self.graph), maxlen=0)

    def time_maximum(self, kind):
        maximum_clique(self.graph)

    def peakmem_list(self, kind):
        deque(maximal_cliques(self.graph), maxlen=0)

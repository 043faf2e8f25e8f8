"""The clique search, on a dense random graph and a large sparse one with hubs."""

from collections import deque

import numpy as np

from fastoutlier import count_maximal_cliques, maximal_cliques, maximum_clique

from .timing import sized
from .workloads import (
    dense_graph,
    graph_with_hubs,
)


class Cliques:
    params = ("dense", "sparse")
    param_names = ("graph",)
    timeout = 300

    def setup_cache(self):
        count_maximal_cliques(np.ones((3, 3)))
        maximum_clique(np.ones((3, 3)))

    def setup(self, kind):
        self.setup_cache()
        self.graph = (
            dense_graph(sized(250, 120))
            if kind == "dense"
            else graph_with_hubs(sized(1_000_000, 20_000))
        )

    def time_count(self, kind):
        count_maximal_cliques(self.graph)

    def time_list(self, kind):
        deque(maximal_cliques(self.graph), maxlen=0)

    def time_maximum(self, kind):
        maximum_clique(self.graph)

    def peakmem_list(self, kind):
        deque(maximal_cliques(self.graph), maxlen=0)

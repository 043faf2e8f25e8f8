"""FINFLO on a LocalCluster of two worker processes. Skipped without Dask."""

import logging
from importlib.util import find_spec

from fastoutlier import FINFLO

from .timing import sized

N_ROWS = sized(2_000_000, 40_000)


class Cluster:
    timeout = 600

    def setup(self):
        if not find_spec("distributed"):
            raise NotImplementedError
        import dask.array as da
        from distributed import Client

        from fastoutlier.distributed import outlier_scores

        self.client = Client(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        )
        self.outlier_scores = outlier_scores
        self.X = da.random.default_rng(0).standard_normal((N_ROWS, 3), chunks=(N_ROWS // 8, 3))
        outlier_scores(FINFLO(), self.X[:20_000]).compute()

    def teardown(self):
        if hasattr(self, "client"):
            self.client.close()

    def time_scores(self):
        self.outlier_scores(FINFLO(), self.X).compute()

    # Each repeat would start a cluster of its own.
    time_scores.rounds = time_scores.repeat = time_scores.number = 1
    time_scores.warmup_time = 0

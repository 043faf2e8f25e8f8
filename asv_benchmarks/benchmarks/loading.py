"""Saved models of embeddings: their size, and the time to a first answer."""

from pathlib import Path

import numpy as np

from fastoutlier import LOF, load, save

from .timing import best_time, sized
from .workloads import mixture

ROWS, COLUMNS = sized(30_000, 1_000), 384
METRICS = ["euclidean", "cosine"]


class Loading:
    params, param_names = (METRICS,), ("metric",)
    timeout = 300

    def setup_cache(self):
        X = mixture(ROWS + 1, COLUMNS).astype(np.float32)
        for metric in METRICS:
            save(LOF(metric=metric).fit(X[1:]), f"{metric}.fo")
        return X[:1]

    def setup(self, row, metric):
        self.time_first_answer(row, metric)

    def time_first_answer(self, row, metric):
        load(f"{metric}.fo").score_samples(row)

    def track_first_answer_over_reading(self, row, metric):
        reading = best_time(np.fromfile, f"{metric}.fo", np.uint8, repeats=5)
        return best_time(self.time_first_answer, row, metric, repeats=5) / reading

    def track_size_over_input(self, row, metric):
        return Path(f"{metric}.fo").stat().st_size / (ROWS * row.nbytes)

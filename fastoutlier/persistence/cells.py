"""What is saved of an approximate search's cells, which new rows then meet."""

import numpy as np

from fastoutlier._kernels.search.distance import is_squared
from fastoutlier.index.clustering import MOST_CELLS
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.space.training import Cells, TrainingSet


def pack_search_cells(training: TrainingSet) -> Tree:
    return {"search_cells": training.cells._asdict()} if training.cells else {}


def unpack_search_cells(saved: Record, training: TrainingSet) -> Cells | None:
    if not saved.has("search_cells"):
        return None
    saved = saved.record("search_cells")
    of_point = saved.array("of_point", np.int32, (training.n_points,), 0, MOST_CELLS)
    sizes = np.bincount(of_point)
    saved.require(sizes.all() and is_squared(training.metric.code), "don't fit the points")
    return Cells(of_point, saved.integer("n_probes", 1, len(sizes)))

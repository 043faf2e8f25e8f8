"""Saves an ensemble's rows once: a member keeps only what is not a part of them."""

import numpy as np

from fastoutlier._memory import require_memory
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.space.narrowing import EXACT_TYPES

_NAMES = ("points", "sources")


def share_rows(ensemble: Tree) -> None:
    """Drop from each packed member the points that `restore_rows` can work out."""
    for member in ensemble["members"]:
        detector = member["detector"]
        for name in ensemble.keys() & detector.keys() & set(_NAMES):
            places = ensemble["point_of_row"], detector["point_of_row"]
            shared = _parts(ensemble[name], member["columns"], *places)
            # Round-off, or a metric's change of coordinates, sets some apart.
            own = np.flatnonzero((shared != detector[name]).any(axis=1))
            if len(own) < len(shared) / 2:
                detector |= {name: detector[name][own], "unshared": own}


def restore_rows(ensemble: Record, width: int) -> None:
    for member in ensemble.records("members"):
        if not (detector := member.record("detector")).has("unshared"):
            continue
        name = _NAMES[ensemble.has("sources")]
        rows = ensemble.typed_array(name, EXACT_TYPES, (None, width))
        outer = ensemble.array("point_of_row", np.int32, (None,), 0, len(rows) - 1)
        inner = detector.array("point_of_row", np.int32, outer.shape, 0, len(outer) - 1)
        columns = member.array("columns", np.int64, (None,), 0, width - 1)
        require_memory(8 * len(inner) * len(columns), "Loading an ensemble", "Free some memory.")
        shared = _parts(rows, columns, outer, inner)
        own = detector.array("unshared", np.int64, (None,), 0, len(shared) - 1)
        values = detector.typed_array(name, EXACT_TYPES, (len(own), len(columns)))
        shared = shared.astype(np.result_type(shared, values), copy=False)
        shared[own] = values
        detector.put(name, shared)


def _parts(
    points: np.ndarray, columns: np.ndarray, outer: np.ndarray, inner: np.ndarray
) -> np.ndarray:
    """For each of a member's points, these columns of its first row.

    `outer` gives each row's place among `points`, and `inner` among the member's.
    """
    return points.take(columns, axis=1)[outer[np.unique(inner, return_index=True)[1]]]

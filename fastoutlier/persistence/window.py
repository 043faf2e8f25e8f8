"""What is saved of a SlidingWindow: its rows. Their graph is built anew."""

import numpy as np

from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.persistence.detectors import (
    pack_table_model,
    pack_unfitted,
    unpack_table_model,
    unpack_unfitted,
)
from fastoutlier.persistence.record import FINITE, Record, Tree
from fastoutlier.persistence.round_off import unpack_slack
from fastoutlier.persistence.training import unpack_names
from fastoutlier.streaming import SlidingWindow


def pack_window(window: SlidingWindow) -> Tree:
    state = window.__getstate__()
    return {
        "detector": pack_unfitted(state["detector"]),
        "table": pack_table_model(state["table"]) if state["table"] else None,
        "size": state["size"],
        "n_seen": state["n_seen"],
        "rows": state["rows"],
        "feature_names": None if state["names"] is None else list(state["names"]),
        "labels": state["labels"].astype(np.int64),
        "threshold": state["threshold"],
        "clear_threshold": state["clear_threshold"],
        "next_review": state["next_review"],
        "slack": state["slack"],
    }


def unpack_window(saved: Record) -> SlidingWindow:
    detector = unpack_unfitted(saved.record("detector"))
    rows = saved.array("rows", np.float64, (None, None), -LARGEST_VALUE, LARGEST_VALUE)
    threshold = saved.number("threshold", -FINITE, np.inf)
    table = unpack_table_model(saved.record("table")) if saved.has("table") else None
    if table:
        features = table._state.features
        fits = features and (not len(rows) or features.width == rows.shape[1])
        saved.require(fits, "doesn't fit the rows", "table")
    state = {
        "table": table,
        "detector": detector,
        "size": saved.integer("size", 2),
        "n_seen": saved.integer("n_seen"),
        "rows": rows,
        "names": unpack_names(saved, rows.shape[1]),
        "labels": saved.array("labels", np.int64, (None,), -1, 1),
        "threshold": threshold,
        "clear_threshold": saved.number("clear_threshold", threshold, np.inf),
        "next_review": saved.integer("next_review", 2) if saved.has("next_review") else None,
        "slack": unpack_slack(saved),
    }
    window = SlidingWindow.__new__(SlidingWindow)
    window.__setstate__(state)
    return window

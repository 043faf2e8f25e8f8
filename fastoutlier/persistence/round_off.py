"""What is saved of the round-off that a fit took out of its rows."""

import numpy as np

from fastoutlier._kernels.round_off import FLOAT32
from fastoutlier._round_off import Anchors, RoundOff
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.persistence.record import Record, Tree


def pack_round_off(round_off: RoundOff) -> Tree:
    return {"round_off": [anchors._asdict() for anchors in round_off]} if round_off else {}


def unpack_round_off(saved: Record, width: int) -> RoundOff:
    records = saved.records("round_off") if saved.has("round_off") else []
    return tuple(_unpack_anchors(record, width) for record in records)


def _unpack_anchors(saved: Record, width: int) -> Anchors:
    values = saved.array("values", np.float64, (None,), -LARGEST_VALUE, LARGEST_VALUE)
    saved.require(len(values) and (np.diff(values) >= 0).all(), "is empty or unsorted", "values")
    column = saved.integer("column", 0, width - 1)
    return Anchors(column, values, unpack_slack(saved), saved.number("reach", 0))


def unpack_slack(saved: Record) -> float:
    return saved.number("slack", 0, FLOAT32)

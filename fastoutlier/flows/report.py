"""Scored windows, and the frame that callers get."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from fastoutlier._kernels.flows.scoring import STATUSES
from fastoutlier.flows.clock import as_datetimes
from fastoutlier.flows.state import FeedState


class Report(NamedTuple):
    """Windows, one element each."""

    locations: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    observed: np.ndarray
    expected: np.ndarray
    scores: np.ndarray
    statuses: np.ndarray

    @classmethod
    def joined(cls, reports: list["Report"]) -> "Report":
        kinds = (np.int64, np.int64, np.int64, float, float, float, np.int8)
        nothing = cls(*(np.empty(0, kind) for kind in kinds))
        return cls(*map(np.concatenate, zip(nothing, *reports, strict=True)))

    def take(self, which: np.ndarray | slice) -> "Report":
        return Report(*(column[which] for column in self))


def labels_of(state: FeedState, locations: np.ndarray) -> np.ndarray | pd.Index:
    if len(state.labels) == 0:
        return np.full(len(locations), None)
    return pd.Index(state.labels).take(locations)


def as_frame(report: Report, state: FeedState) -> pd.DataFrame:
    label_ranks = state.labels.argsort().argsort() if len(state.labels) else np.zeros(1, int)
    order = np.lexsort((label_ranks[report.locations], report.starts))
    report = report.take(order)
    columns = {
        "location": labels_of(state, report.locations),
        "start": as_datetimes(report.starts, state.clock),
        "end": as_datetimes(report.ends, state.clock),
        "observed": report.observed,
        "expected": report.expected,
        "score": report.scores,
        "status": pd.Index(STATUSES).take(report.statuses),
    }
    return pd.DataFrame(columns, copy=False)

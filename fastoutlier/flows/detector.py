"""FlowDetector: from raw vehicle records or counts to a verdict on each window."""

import copy
import warnings
from collections.abc import Iterable
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fastoutlier._parallel import Workers
from fastoutlier._validation import check_count
from fastoutlier.flows.clock import read_times
from fastoutlier.flows.days_off import holiday_numbers, weekend_bits
from fastoutlier.flows.feed import Transaction
from fastoutlier.flows.report import Report, as_frame, labels_of
from fastoutlier.flows.rows import Rows, count_vehicles, read_counts, read_locations
from fastoutlier.flows.settings import (
    Duration,
    Settings,
    microseconds,
    non_negative,
    zone_name,
)
from fastoutlier.flows.state import FeedState


class FlowWarning(UserWarning):
    """Some rows were left out, averaged or read as missing, or the feed was too short to score."""


class WarmupWarning(FlowWarning):
    """The feed was too short for any window to get a score."""


class FlowDetector:
    """Finds windows in which the traffic at a location is unlike its past.

    A window's score is the KL divergence from the histogram of its flows to the k-th nearest such
    histogram among earlier windows at the same location, time of day and kind of day.

    Parameters
    ----------
    window : duration
        The span that gets one score. It divides a day, and starts at local midnight.
    step : duration
        The span of one flow. It divides the window.
    warmup : duration
        How long each location is only learnt from.
    timezone : str, optional
        The zone of the local clock. By default, that of the times.
    n_neighbors : int, optional
        k. By default, half of the library, or a third without `smooth`.
    threshold : float, optional
        A window that scores above it is an anomaly. By default each location has its own, from
        its recent scores.
    alarm_rate : float, optional
        The share of ordinary windows that each location's own threshold aims to flag.
    holidays : dates, a calendar of the `holidays` package, or its code such as "US-MN"
        These days are compared with the weekend, and kept out of the weekdays' libraries.
    weekend : names of days, or their numbers from Monday as 0
        The days off in every week.
    library_size : int
        The most windows that one library remembers.
    seasonal : bool
        Keep a library per time of day, for weekdays and for weekends, or else one per location.
    smooth : bool
        Use smoothed histograms of standardised flows and the symmetric divergence, or else the
        paper's one bin per whole count and KL(window || library window).
    adapt : bool
        Follow the level of traffic, and accept a change that lasts.
    max_gap : duration
        After this much silence, a location has no windows until its next row.
    max_delay : duration, optional
        How much later than usual a location's rows may come before its silence is reported.
        By default an hour for per-vehicle records, and a day for counts.
    n_jobs : int
        The number of threads; -1 is every core.

    Attributes
    ----------
    settings : Settings
        The checked parameters.
    state : FeedState
        All that has been learnt, and the rows of open windows.
    """

    def __init__(
        self,
        window: Duration = "1h",
        step: Duration = "5min",
        warmup: Duration = "28D",
        *,
        timezone: str | tzinfo | None = None,
        n_neighbors: int | None = None,
        threshold: float | None = None,
        alarm_rate: float | None = None,
        holidays: Any = None,
        weekend: str | Iterable[str | int] = ("Sat", "Sun"),
        library_size: int = 60,
        seasonal: bool = True,
        smooth: bool = True,
        adapt: bool = True,
        max_gap: Duration = "30D",
        max_delay: Duration | None = None,
        n_jobs: int | None = -1,
    ) -> None:
        Workers.from_n_jobs(n_jobs)
        self.n_jobs = n_jobs
        self.settings = Settings(
            microseconds("window", window),
            microseconds("step", step),
            microseconds("warmup", warmup),
            None if timezone is None else zone_name(timezone),
            None if n_neighbors is None else check_count("n_neighbors", n_neighbors, 1),
            None if threshold is None else non_negative("threshold", threshold),
            check_count("library_size", library_size, 2),
            bool(seasonal),
            bool(smooth),
            bool(adapt),
            microseconds("max_gap", max_gap),
            None if max_delay is None else microseconds("max_delay", max_delay),
            None if alarm_rate is None else non_negative("alarm_rate", alarm_rate),
            weekend_bits(weekend),
            holiday_numbers(holidays),
        ).checked()
        self.state = FeedState.empty(self.settings)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        # Updates write into the history. A shallow copy would share it, and joblib hands large
        # arrays to its workers read-only.
        vars(self).update(attributes, state=copy.deepcopy(attributes["state"]))

    def update(
        self, times: ArrayLike, counts: ArrayLike | None = None, locations: ArrayLike | None = None
    ) -> pd.DataFrame:
        """Take in rows, in any order, and return the windows that have closed.

        Each row is one vehicle, or with `counts` the number counted from that time on.
        The result has the columns location, start, end, observed, expected, score and status, and
        is sorted by start, then location. A window that was reported before its rows came is
        reported again. A call that raises changes nothing.
        """
        return self._finish(self._begin(times, counts, locations))

    def flush(self) -> pd.DataFrame:
        """Close the open windows and return them."""
        transaction = Transaction(self.settings, self.state, Workers.from_n_jobs(self.n_jobs))
        return self._finish(transaction, flush=True)

    def detect(
        self, times: ArrayLike, counts: ArrayLike | None = None, locations: ArrayLike | None = None
    ) -> pd.DataFrame:
        """`update`, then `flush`: every window up to the last row."""
        transaction = self._begin(times, counts, locations)
        return self._finish(transaction, flush=True)

    @property
    def thresholds_(self) -> pd.Series:
        """Each location's threshold on the day of its last window."""
        reported = np.flatnonzero(self.state.history.level[:, 0])
        labels = pd.Index(labels_of(self.state, reported), name="location")
        return pd.Series(self.state.history.threshold[reported, 0], labels, name="threshold")

    def _begin(
        self, times: ArrayLike, counts: ArrayLike | None, locations: ArrayLike | None
    ) -> Transaction:
        settings, state, workers = self.settings, self.state, Workers.from_n_jobs(self.n_jobs)
        stamps, clock = read_times(times, settings.timezone, state.clock)
        n_rows, n_negative, rows = len(stamps.values), 0, Rows.empty()
        places, labels = None, state.labels
        if n_rows:
            _require_same_form(state, counts is not None, locations is not None)
            if locations is not None:
                places, labels = read_locations(locations, n_rows, labels)
            state = state._replace(clock=clock, per_vehicle=counts is None, labels=labels)
            state = state.with_locations(settings, max(len(labels), 1))
        if counts is not None:
            rows, n_negative = read_counts(stamps, counts, places)
        elif n_rows:
            rows = count_vehicles(stamps, places, max(len(labels), 1), settings.tick, workers)
        transaction = Transaction(settings, state, workers)
        if n_negative:
            transaction.notes.append(f"{n_negative:,} negative count(s) were read as missing.")
        transaction.add(rows)
        return transaction

    def _finish(self, transaction: Transaction, flush: bool = False) -> pd.DataFrame:
        if flush:
            transaction.flush()
        report, before = Report.joined(transaction.closer.reports), self.state
        frame = as_frame(report, transaction.state)
        is_cold = flush and not before.history.warmed.any() and np.isnan(report.scores).all()
        if is_cold and (frame["status"] == "warmup").any():
            message = (
                "The feed ends inside its warm-up, so no window has a score. Pass more rows, or "
                f"set warmup to less than {pd.Timedelta(self.settings.warmup, 'us')}."
            )
            warnings.warn(message, WarmupWarning, stacklevel=3)
        for note in transaction.notes:  # before the commit, since a filter may make them errors
            warnings.warn(note, FlowWarning, stacklevel=3)
        # The new state shares the old one's history, which is too large to copy in each call.
        history, changed = transaction.state.history, transaction.closer.histories
        locations = np.array(list(changed), int)
        undo = [stacked[locations] for stacked in history]
        try:
            for location, arrays in changed.items():
                for stacked, array in zip(history, arrays, strict=True):
                    stacked[location] = array
            self.state = transaction.state
            return frame
        except BaseException:
            for stacked, old in zip(history, undo, strict=True):
                stacked[locations] = old
            self.state = before
            raise


def _require_same_form(state: FeedState, has_counts: bool, has_locations: bool) -> None:
    if state.clock is None:
        return
    for name, now, before in (
        ("counts", has_counts, not state.per_vehicle),
        ("locations", has_locations, len(state.labels) > 0),
    ):
        if now != before:
            form = "with" if before else "without"
            raise ValueError(f"Earlier rows came {form} {name}, so these must too.")

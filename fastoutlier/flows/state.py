"""What a FlowDetector remembers: plain arrays and scalars, of bounded size per location."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.flows.history import COVERAGE_DAYS, DAY, THRESHOLD_DAYS, History
from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier._memory import require_memory
from fastoutlier.flows.clock import Clock
from fastoutlier.flows.rows import Rows
from fastoutlier.flows.settings import Settings


class FeedState(NamedTuple):
    """The state of a feed. Times are microseconds."""

    clock: Clock | None  # None until the first row
    per_vehicle: bool
    labels: np.ndarray  # text or numbers; empty if rows come without locations
    closed_until: np.ndarray  # (locations,), the end of each one's last window closed for good
    reported_until: np.ndarray  # (locations,), no earlier window needs to be reported (again)
    last_rows: np.ndarray  # (locations,), the time of each one's last row in a closed window
    lags: np.ndarray  # (locations,), how far behind the feed each one's latest rows began
    rises: np.ndarray  # (locations, 4), as `find_running_total` keeps them
    history: History  # every array has a leading axis of locations, with room to spare
    pending: Rows  # the rows of open windows
    latest: int  # the time by the latest call's rows
    outages: np.ndarray  # the last times before the whole feed was silent for over max_gap

    @classmethod
    def empty(cls, settings: Settings) -> "FeedState":
        no_times = np.empty(0, np.int64)
        rest = _blank_history(settings, 0), Rows.empty(), NEVER, no_times
        return cls._make((None, False, no_times, *blank_marks(0).values(), *rest))

    def with_locations(self, settings: Settings, n_locations: int) -> "FeedState":
        """This state with room for `n_locations`."""
        n_known = len(self.closed_until)
        if n_locations == n_known:
            return self
        history = self.history
        if n_locations > len(history.flows):
            history = _blank_history(settings, max(n_locations, n_known * 5 // 4))
            for new, old in zip(history, self.history, strict=True):
                new[:n_known] = old[:n_known]
        marks: dict[str, Any] = {
            name: np.concatenate((getattr(self, name), unseen))
            for name, unseen in blank_marks(n_locations - n_known).items()
        }
        return self._replace(history=history, **marks)


def blank_marks(n_locations: int) -> dict[str, np.ndarray]:
    """The small arrays of FeedState, for locations without rows."""
    marks = {
        name: np.full(n_locations, NEVER)
        for name in ("closed_until", "reported_until", "last_rows")
    }
    rises = np.tile([float(NEVER), 0, 0, 0], (n_locations, 1))
    return marks | {"lags": np.zeros(n_locations, np.int64), "rises": rises}


def _blank_history(settings: Settings, n_locations: int) -> History:
    per_day, steps = DAY // settings.window, settings.window // settings.step
    libraries, weekdays = (2 * per_day, 7) if settings.seasonal else (1, 1)
    ring = (libraries, settings.library_size)
    layout: dict[str, tuple[tuple[int, ...], type]] = {
        "flows": ((*ring, steps), np.float32),
        "levels": (ring, np.float64),
        "weekdays": (ring, np.uint8),
        "joined": (ring, np.bool_),
        "n_stored": ((libraries,), np.int64),
        "n_fitted": ((libraries,), np.int64),
        "profiles": ((libraries, weekdays, steps), np.float64),
        "variances": ((libraries,), np.float64),
        "spreads": ((libraries,), np.float64),
        "recent": ((3, THRESHOLD_DAYS * per_day), np.float64),
        "coverage": ((COVERAGE_DAYS,), np.int64),
        "run": ((6,), np.float64),
        "stride": ((2,), np.int64),
        "gaps": ((3,), np.int64),
        "warmed": ((1,), np.bool_),
        **dict.fromkeys(("n_recent", "day", "warm_at"), ((1,), np.int64)),
        **dict.fromkeys(("level", "threshold", "largest_flow", "before"), ((1,), np.float64)),
    }
    each = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    require_memory(
        3 * n_locations * each,  # an update works on a copy, and can be undone
        f"Remembering {n_locations:,} locations",
        "Check the locations, or use a longer step or a smaller library_size.",
    )
    return History(
        **{name: np.zeros((n_locations, *shape), kind) for name, (shape, kind) in layout.items()}
    )

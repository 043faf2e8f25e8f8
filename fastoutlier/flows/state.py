"""What a FlowDetector remembers: plain arrays and scalars, of bounded size per location."""

import math
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.flows.scoring import COVERAGE_DAYS, DAY, THRESHOLD_DAYS, History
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
    closed_until: np.ndarray  # (locations,), the end of each one's last reported window
    last_rows: np.ndarray  # (locations,), the time of each one's last reported row
    history: History  # every array has a leading axis of locations, with room to spare
    pending: Rows  # the rows of open windows
    latest: int  # how far the feed has come
    n_reported: int  # windows

    @classmethod
    def empty(cls, settings: Settings) -> "FeedState":
        no_times = np.empty(0, np.int64)
        history = _blank_history(settings, 0)
        return cls(None, False, no_times, no_times, no_times, history, Rows.empty(), NEVER, 0)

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
        unseen = np.full(n_locations - n_known, NEVER)
        return self._replace(
            closed_until=np.concatenate((self.closed_until, unseen)),
            last_rows=np.concatenate((self.last_rows, unseen)),
            history=history,
        )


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
        "warmed": ((1,), np.bool_),
        **dict.fromkeys(("n_recent", "day", "warm_at"), ((1,), np.int64)),
        **dict.fromkeys(("level", "threshold", "largest_flow"), ((1,), np.float64)),
    }
    each = sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in layout.values())
    require_memory(
        2 * n_locations * each,  # an update works on a copy
        f"Remembering {n_locations:,} locations",
        "Check the locations, or use a longer step or a smaller library_size.",
    )
    return History(
        **{name: np.zeros((n_locations, *shape), kind) for name, (shape, kind) in layout.items()}
    )

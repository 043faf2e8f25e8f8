"""Reads durations and times of day as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, is_text, matches
from fastoutlier.tables.dates import DAY, nothing_but_gaps, stored_seconds
from fastoutlier.tables.numbers import as_numpy, without_missing

# As in 13:30, 2:05 PM or 38:31:00, and as pandas and Python write a duration.
_SPAN = (
    r"(?i)(?:(?P<days>-?\d{1,9}) days?,? \+?)?(?P<minus>-?)(?P<hours>\d{1,9}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?[\s\p{Zs}]?(?P<half>[ap]m)?"
)


def looks_like_duration(text: pa.Array) -> np.ndarray:
    return matches(text, _SPAN)


def read_durations(batch: Batch, column: str) -> np.ndarray:
    """Seconds, with NaN for a gap and infinity for any other text."""
    cells = batch.cells(column)
    if pa.types.is_duration(cells.type) or pa.types.is_time(cells.type):
        return stored_seconds(cells)
    if not is_text(cells.type):
        return nothing_but_gaps(batch, column, "times")
    text = without_missing(batch.text(column))
    days, minus, *clock, half = pc.extract_regex(text, f"^{_SPAN}$").flatten()
    days, hours, minutes, seconds = (
        as_numpy(pc.utf8_lpad(digits, 1, "0").cast(pa.float64())) for digits in (days, *clock)
    )
    am, pm = matches(half, "(?i)am"), matches(half, "(?i)pm")
    seconds = seconds + 60 * minutes + 3600 * np.where(am | pm, hours % 12 + 12 * pm, hours)
    seconds = DAY * days + np.where(matches(minus, "-"), -seconds, seconds)
    return np.where(np.isnan(seconds) & as_numpy(text.is_valid()), np.inf, seconds)

"""Tells identifiers and dates from quantities. A name counts only where the values agree."""

import re

import numpy as np
import pyarrow as pa

from fastoutlier.tables.batch import fold, matches
from fastoutlier.tables.dates import PER_SECOND
from fastoutlier.tables.numbers import as_plain_numbers
from fastoutlier.tables.wall_clock import from_numbers

_OWNERS = "account|client|cust|customer|device|employee|item|order|product|row|session|store|user"
_NUMBERED = r"( (no|nr|number))?"
# Each kind of identifier: its names, and the least number of digits in a usual value.
_KINDS = (
    (re.compile(rf"(.* )?(id|uuid|guid|({_OWNERS}) ?id){_NUMBERED}|id .*"), 1),
    (re.compile(r"(.* )?(zip|zip ?code|post ?code|postal code)"), 3),
    (re.compile(rf"(.* )?(phone|telephone|fax){_NUMBERED}"), 7),
)
_LONG_RUN = 10
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|number|key|code|index)")
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|when)|day")
_TIME_NAME = re.compile(r"(.* )?((time|timestamp|ts|epoch)( .*)?|at( (utc|unix|[mun]?s))?)")
_SPAN_NAME = re.compile(
    r"(.* )?(avg|average|build|busy|compile|compute|cpu|cycle|delay|delta|diff|down|duration|"
    r"elapsed|exec|execution|gc|gpu|idle|inference|interval|lap|latency|lead|load|mean|processing|"
    r"query|queue|reaction|render|response|run|running|service|since|spent|sys|taken|total|travel|"
    r"trip|until|up|wait|waiting|wall)( .*)?|(.* )?time (per|to|on|in) (?!.*(utc|epoch)).*"
)
_UNIT_NAMES = {
    "s": re.compile(r".* (s|secs?|seconds)"),
    "ms": re.compile(r".* (ms|msecs?|millis|milliseconds)"),
    "us": re.compile(r".* (us|usecs?|micros|microseconds)"),
    "ns": re.compile(r".* (ns|nsecs?|nanos|nanoseconds)"),
}
# Seconds from 1970 to 1985 and to 2049, and a spreadsheet's days to 1968 and to 2099.
_EPOCH_RANGE, _EXCEL_RANGE = (5e8, 2.5e9), (25_000, 73_000)
# As in "steps per day", "sales to date" or "minutes on phone", where the last word is no subject.
_MEASURE = re.compile(r"(?<=\w )(per|to|on|by|in|with) ")


def holds_identifiers(name: str, sample: pa.Array) -> bool:
    """Whether a sample of a column's text is of identifiers, repeating or not."""
    if matches(sample, r"\d{3,}").all() and matches(sample, r"0\d+").any():
        return True  # no quantity is padded with zeros
    if not (digits := _digits_expected(words_of(name))):
        return False
    if (numbers := as_plain_numbers(sample)) is not None:
        return _are_codes(numbers.to_numpy(zero_copy_only=False), digits)
    return bool(matches(sample, rf"(?:\D*\d){{{digits}}}.*").mean() > 0.5)


def are_identifiers(name: str, values: np.ndarray, n_words: int = 0) -> bool:
    """Whether finite numbers are identifiers. `n_words` more of the column's cells are words."""
    low, high, words = float(values.min()), float(values.max()), words_of(name)
    if (digits := _digits_expected(words)) and _are_codes(values, digits):
        return True
    # A few quantities, such as 3, 5 and 4, can be consecutive by chance.
    is_run = 0 <= high - low + 1 - len(values) <= n_words
    counts_rows = is_run and (low in (0, 1) or len(values) >= _LONG_RUN)
    may_be_serial = len(values) > 2 and (counts_rows or bool(_SERIAL_NAME.fullmatch(words)))
    return may_be_serial and _are_whole(values) and len(np.unique(values)) == len(values)


def date_unit(name: str, values: np.ndarray) -> str | None:
    """What finite numbers count if they are dates: "" if that is unclear, None if they aren't."""
    words = words_of(name)
    is_date = _DATE_NAME.fullmatch(words) and not _MEASURE.search(words)
    is_named = is_date or (_TIME_NAME.fullmatch(words) and not _SPAN_NAME.fullmatch(words))
    # Whole seconds in milliseconds since 1970, as pandas writes JSON, need no name.
    if not is_named and (values[0] % 1000 or values.max() < 6e11 or (values % 1000).any()):
        return None
    # The bulk decides, so that a few wrong dates leave the column one of dates.
    low, high = np.quantile(values, [0.05, 0.95], method="nearest").tolist()
    if not is_named:
        return "ms" if 6e11 < low < high < 2.5e12 and not _digits_expected(words) else None
    named = [unit for unit, names in _UNIT_NAMES.items() if names.fullmatch(words)]
    for unit in named or PER_SECOND:
        if _EPOCH_RANGE[0] < low / PER_SECOND[unit] <= high / PER_SECOND[unit] < _EPOCH_RANGE[1]:
            return unit
    if not (is_date and _EXCEL_RANGE[0] < low <= high < 2 * low):
        return None
    if high < _EXCEL_RANGE[1]:
        return "excel"
    is_compact = 1e7 < low <= high < 3e7
    is_compact = is_compact and np.isfinite(from_numbers(values, "yyyymmdd")).mean() >= 0.9
    return "yyyymmdd" if is_compact else ""


def words_of(name: str) -> str:
    """`customerID` and `Customer_id` as "customer id"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name))


def _digits_expected(words: str) -> int:
    """0 unless the name is an identifier's."""
    digits = next((digits for names, digits in _KINDS if names.fullmatch(words)), 0)
    return 0 if digits > 1 and _MEASURE.search(words) else digits


def _are_codes(values: np.ndarray, digits: int) -> bool:
    is_flag = values.min() >= 0 and values.max() <= 1  # as under `has_id`
    return not is_flag and _are_whole(values) and np.median(np.abs(values)) >= 10 ** (digits - 1)


def _are_whole(values: np.ndarray) -> bool:
    return bool((np.trunc(values) == values).all())

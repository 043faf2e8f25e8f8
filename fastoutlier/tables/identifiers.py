"""Tells identifiers and dates from quantities. A name counts only where the values agree."""

import re

import numpy as np
import pyarrow as pa

from fastoutlier.tables.batch import fold, matches
from fastoutlier.tables.numbers import as_plain_numbers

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
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|day|when)")
_TIME_NAME = re.compile(r"(.* )?(time|ts|at|epoch)( .*)?")
# As in "steps per day", "sales to date" or "minutes on phone", where the last word is no subject.
_MEASURE = re.compile(r"(?<=\w )(per|to|on|by|in|with) ")


def holds_identifiers(name: str, sample: pa.Array) -> bool:
    """Whether a sample of a column's text is of identifiers, repeating or not."""
    if matches(sample, r"\d{3,}").all() and matches(sample, r"0\d+").any():
        return True  # no quantity is padded with zeros
    if not (digits := _digits_expected(_words(name))):
        return False
    if (numbers := as_plain_numbers(sample)) is not None:
        return _are_codes(numbers.to_numpy(zero_copy_only=False), digits)
    return bool(matches(sample, rf"(?:\D*\d){{{digits}}}.*").mean() > 0.5)


def disguise_of(name: str, values: np.ndarray) -> str | None:
    """What numbers without gaps stand for, if it is no quantity: "identifier" or "dates"."""
    low, high, words = float(values.min()), float(values.max()), _words(name)
    if (digits := _digits_expected(words)) and _are_codes(values, digits):
        return "identifier"
    if (
        _DATE_NAME.fullmatch(words)
        and 25_000 < low <= high < 2 * low
        and not _MEASURE.search(words)
    ):
        return "dates"
    if _TIME_NAME.fullmatch(words) and 5e8 < low <= high < 2 * low:
        return "dates"
    if 6e11 < low < high < 2.5e12 and not (values % 1000).any():
        return "dates"  # whole seconds in milliseconds since 1970, as pandas writes JSON
    # A few quantities, such as 3, 5 and 4, can be consecutive by chance.
    counts_rows = high - low + 1 == len(values) and (low in (0, 1) or len(values) >= _LONG_RUN)
    may_be_serial = len(values) > 2 and (counts_rows or _SERIAL_NAME.fullmatch(words))
    if may_be_serial and _are_whole(values) and len(np.unique(values)) == len(values):
        return "identifier"
    return None


def _words(name: str) -> str:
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

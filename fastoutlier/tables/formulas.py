"""Keeps text that a spreadsheet would run as a formula text, and reads such text back."""

import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import holds_any
from fastoutlier.tables.numbers import as_plain_numbers

_FORMULA = r"(?:[\t\r]|\s*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}])"
_SIGNED_NUMBER = r"^ *[-+](?:[\d.,]*(?:[eE][-+]?\d+)?%?) *$"


def defused(text: pa.Array) -> pa.Array:
    """Text with an apostrophe before each cell that a spreadsheet would run as a formula."""
    if not holds_any(text, b"=+-@\t\r\xef"):
        return text
    if (numbers := as_plain_numbers(text)) and pc.all(pc.is_finite(numbers)).as_py():
        return text
    runs = pc.and_not(
        pc.match_substring_regex(text, f"^{_FORMULA}"),
        pc.match_substring_regex(text, _SIGNED_NUMBER),
    )
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def undefused(text: pa.Array) -> pa.Array:
    """Text without those apostrophes."""
    if not holds_any(text, b"'"):
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")

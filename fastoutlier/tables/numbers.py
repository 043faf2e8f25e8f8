"""Reads numbers as people write them: 1,234.5 or 1.234,5 or (12) or $5 or 3 kg."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, holds_any, is_text, matches

_SHEET_ERRORS = "#div/0! #n/a #name? #null! #num! #nv #ref! #value! #wert!"
_BLANKS = "- -- \u2013 \u2014 . ? \\n n/a n.a. n.a na <na> nan nat none null"
_NO_VALUE = pa.array(["", *_BLANKS.split(), *_SHEET_ERRORS.split()])
_NUMBER_ARRAYS = (pa.FloatingPointArray, pa.IntegerArray)
_GROUP_SPACES = " \u00a0\u202f\u2009'\u2019"
_CURRENCY = (
    r"[A-Z]{0,2}\p{Sc}|R[spM]\.?|[kK]r\.?|S?Fr\.|"
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|JPY|KES|KRW|MXN|"
    "MYR|NGN|NOK|NZD|PHP|PKR|PLN|RON|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR"
)
# Other words before a number mark a code, as in "INV 1470", unless it has two decimals.
_PRICE = r"^[-+(]?(?P<before>\pL{1,4}\.?)[\s\p{Zs}]-?[\d.,']*[.,]\d\d(?P<after>)\)?$"
_UNIT = r"[%$A-Za-z[:^ascii:]][/$A-Za-z[:^ascii:]]{0,9}\.?"
_SPACE = r"[\s\x{a0}\x{202f}\x{2009}]?"
_SURE_POINT = r"-?0\.\d+|.*\.(?:\d\d?|\d{4,}.*)"  # no thousands mark could stand there
_IP_ADDRESS = r"(?:(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(?:\.|$)){4}"


def _number_pattern(decimal: str, group: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:(?:[{group}]\d\d)*[{group}]\d{{3}}|(?:[{_GROUP_SPACES}]\d{{3}})+)"
    whole = rf"(?:\d+|{grouped}|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+)"
    return rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?"


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_ANY_NUMBER = f"{_NUMBER['.']}|{_NUMBER[',']}"
_INFINITY = "(?i:[-+]?inf(?:inity)?)"
_ANY_AMOUNT = rf"[-+(]?(?:{_CURRENCY})?{_SPACE}(?:{_ANY_NUMBER}){_SPACE}(?:{_UNIT})?\)?"
_NOT_A_NUMBER = (
    "is not a number like the rest of the column. Correct it, mark it as missing, "
    "or leave the column out."
)
# Fewer cells than this, or a smaller share of a batch, are slips and no other way of writing.
FEWEST_MISSPELT, _MOST_MISSPELT = 3, 0.8


def as_numpy(cells: pa.Array) -> np.ndarray:
    return cells.to_numpy(zero_copy_only=False)


def without_missing(text: pa.Array) -> pa.Array:
    """Trimmed text, null where a cell is a usual way to say that there is no number."""
    text = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _NO_VALUE), None, text)


def as_plain_numbers(text: pa.Array) -> pa.Array | None:
    """The cells as float64 if all are like -1.5e3. That usual case needs no slow pattern."""
    with suppress(pa.ArrowInvalid):
        text[:16].cast(pa.float64())  # Arrow would go on to fail on every cell of a text column
        return text.cast(pa.float64())
    return None


def usual_unit(text: pa.Array) -> str:
    """The currency sign or unit that most cells carry beside a number, if there is one."""
    if as_plain_numbers(text) is not None:
        return ""
    around = (
        rf"^[-+(\x{{2212}}]?(?P<before>{_CURRENCY})?{_SPACE}[-+]?[\d.,{_GROUP_SPACES}]*\d{_SPACE}"
    )
    parts = pc.extract_regex(text, rf"{around}(?P<after>{_UNIT})?\)?$").drop_null()
    if 2 * len(parts) < len(text) - text.null_count:
        parts = max(parts, pc.extract_regex(text, _PRICE).drop_null(), key=len)
    if not len(parts):
        return ""
    units = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), "")
    counts = pc.value_counts(units)
    return counts.field("values")[int(np.argmax(counts.field("counts")))].as_py()


def looks_numeric(text: pa.Array, unit: str = "") -> np.ndarray:
    """Which cells are numbers, under either decimal mark."""
    if as_plain_numbers(text) is not None:
        return as_numpy(text.is_valid())
    if matches(text, _IP_ADDRESS).sum() == len(text) - text.null_count:
        return np.zeros(len(text), bool)
    return matches(_bare(text, unit), f"{_ANY_NUMBER}|{_INFINITY}")


def read_numbers(
    batch: Batch, column: str, unit: str = "", whole: bool = False, strays: bool = False
) -> np.ndarray:
    """A column as float64, NaN where a value is missing.

    Any other word is an error, or with `strays` +inf. `whole` says that fractions are not to be
    expected, so that 1,178 is over a thousand.
    """
    cells, words = batch.cells(column), None
    if isinstance(cells, _NUMBER_ARRAYS):
        floats = cells
    elif is_text(cells.type):
        floats, words = _parse(batch, column, unit, whole)
        if words is not None and not strays:
            raise batch.bad_cell(int(words.argmax()), column, _NOT_A_NUMBER)
    elif pa.types.is_decimal(cells.type):
        floats = cells.cast(pa.string()).cast(pa.float64())  # a direct cast can miss the nearest
    elif pa.types.is_boolean(cells.type):
        floats = cells.cast(pa.float64())
    else:
        raise ValueError(f"{batch.source.name}: column {column!r} holds {cells.type}, not numbers.")
    values = floats.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    for marker in batch.source.missing:
        with suppress(ValueError):
            # -999.9 in a float32 column is not the float64 -999.9.
            number = np.float32(marker) if cells.type == pa.float32() else float(marker)
            values = np.where(values == number, np.nan, values)
    if np.count_nonzero(infinite := np.isinf(values)):
        raise batch.bad_cell(
            int(infinite.argmax()), column, "is infinite. Correct it, or mark it as missing."
        )
    return values if words is None else np.where(words, np.inf, values)


def refuse_other_spelling(batch: Batch, column: str, values: np.ndarray) -> None:
    """Raise if nearly all of a batch is strays that are numbers with another unit or mark."""
    if np.count_nonzero(strays := values == np.inf) >= FEWEST_MISSPELT:
        rows = np.flatnonzero(strays)
        rows = rows[matches(batch.text(column, rows), _ANY_AMOUNT)]
        if len(rows) >= max(FEWEST_MISSPELT, _MOST_MISSPELT * np.count_nonzero(~np.isnan(values))):
            raise batch.bad_cell(rows[0], column, _NOT_A_NUMBER)


def _parse(batch: Batch, column: str, unit: str, whole: bool) -> tuple[pa.Array, np.ndarray | None]:
    """The numbers, and which cells are other words, if any is."""
    cells, source = batch.cells(column), batch.source
    is_mixed = column in source.mixed_columns and not source.decimal
    mark = "." if is_mixed else source.decimal or source.decimal_marks.get(column)
    if mark is None and matches(cells[:100], _SURE_POINT).any() and (plain := _cast(batch, column)):
        source.decimal_marks[column] = "."
        return plain, None
    if (mark == "." or not _any_contains(cells, ".")) and (plain := _cast(batch, column)):
        return plain, None
    text = _bare(without_missing(batch.text(column)), unit)
    if is_mixed:
        as_point = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        has_comma = matches(text, _NUMBER[","]) & ~matches(text, _NUMBER["."])
        text = pc.if_else(has_comma, as_point, text)
    if mark is None and (_any_contains(text, ".") or _any_contains(text, ",")):
        mark = source.decimal_marks[column] = _decimal_mark(batch, column, text, whole)
    mark = mark or "."
    words = ~matches(text, f"{_NUMBER[mark]}|{_INFINITY}") & as_numpy(text.is_valid())
    if has_words := words.any():
        text = pc.if_else(words, None, text)
    group = "," if mark == "." else "."
    digits = pc.replace_substring_regex(text, f"[{group}{_GROUP_SPACES}]", "")
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()), words if has_words else None


def _cast(batch: Batch, column: str) -> pa.Array | None:
    if column not in batch.casts:
        batch.casts[column] = as_plain_numbers(batch.cells(column))
    return batch.casts[column]


def _any_contains(text: pa.Array, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(text, mark)).as_py())


def _bare(text: pa.Array, unit: str) -> pa.Array:
    """Cells without their unit, and with any minus sign as a leading hyphen."""
    if holds_any(text, b"\xef"):  # East Asian keyboards' wide digits and marks
        for narrow in "0123456789.,+-":
            text = pc.replace_substring(text, chr(ord(narrow) + 0xFEE0), narrow)
    if unit:
        sign = re.escape(unit)
        text = pc.replace_substring_regex(text, rf"^([-+(\x{{2212}}]?){sign}{_SPACE}", r"\1")
        text = pc.replace_substring_regex(text, rf"{_SPACE}{sign}(\)?)$", r"\1")
    return pc.replace_substring_regex(text, r"^\((.+)\)$|^\x{2212}(.+)$|^(.+)-$", r"-\1\2\3")


def _votes(text: pa.Array) -> int:
    """Cells that can only have a decimal point, less those that can only have a decimal comma."""
    return int(matches(text, _NUMBER["."]).sum()) - int(matches(text, _NUMBER[","]).sum())


def _decimal_mark(batch: Batch, column: str, text: pa.Array, whole: bool) -> str:
    """The column's decimal mark. Where 1,234 could be either, the other columns decide."""
    if votes := _votes(text):
        return "." if votes > 0 else ","
    unclear = matches(text, r".*[.,].*") & matches(text, _ANY_NUMBER)
    if not unclear.any():
        return "."
    shown = set(batch.source.decimal_marks.values()) or _marks_shown(batch)
    if len(shown) == 1:
        return shown.pop()
    # Programs that separate fields with commas write 1.234 for a fraction, and so does whoever
    # gives every number three decimals.
    separator = batch.source.separator
    all_alike = separator != ";" and unclear.sum() == len(text) - text.null_count
    if not _any_contains(text, ",") and (separator == "," or all_alike):
        return "."
    if whole and not matches(text, ".*[.,]000")[unclear].all():
        return "." if _any_contains(text, ",") else ","
    raise batch.bad_cell(
        int(unclear.argmax()),
        column,
        "could have a decimal mark or a thousands mark. Pass --decimal point or --decimal comma.",
    )


def _marks_shown(batch: Batch) -> set[str]:
    marks = set()
    for name in batch.rows.schema.names:
        if is_text(batch.cells(name).type):
            text = without_missing(batch.text(name)).drop_null()
            if looks_numeric(text).sum() > len(text) / 2 and (votes := _votes(text)):
                marks.add("." if votes > 0 else ",")
    return marks

"""Decides from the training rows which columns are numbers, categories or neither."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, fold, is_numeric, matches
from fastoutlier.tables.dates import looks_like_date
from fastoutlier.tables.encoding import (
    CategoryColumn,
    Encoding,
    NumberColumn,
    count_categories,
    read_categories,
)
from fastoutlier.tables.numbers import looks_numeric, read_numbers, usual_unit, without_missing

FEW_VALUES = 100
MOST_CATEGORIES = 2_000
_SAMPLE = 2_000
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|zip|zipcode|zip code|postcode|postal code|phone)|id .*"
)
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp|day|when)")
_SERIAL_NAME = re.compile(r"(.* )?(no|nr|number|key|code|index)|.*id")
_TIME_NAME = re.compile(r"(.* )?(time|ts|at|epoch)( .*)?")


@dataclass(frozen=True)
class Choices:
    """What the user has settled. With `only`, every column in it is used, whatever it holds."""

    only: Sequence[str] = ()
    categorical: Sequence[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    scale: bool = True
    impute: bool = False


def choose_encoding(batches: Sequence[Batch], choices: Choices) -> Encoding:
    """An encoding for the first batch's columns, from the values in all batches."""
    columns, left_out = [], {}
    for name in batches[0].rows.schema.names:
        role: NumberColumn | CategoryColumn | str
        if name in choices.left_out:
            role = choices.left_out[name]
        elif choices.only and name not in choices.only:
            role = "not in --columns"
        else:
            role = _role(batches, name, choices)
        if not isinstance(role, str):
            columns.append(role)
        elif name in (*choices.only, *choices.categorical) and name not in choices.left_out:
            raise ValueError(f"{batches[0].source.name}: column {name!r} can't be used: {role}.")
        else:
            left_out[name] = role
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:6])
        raise ValueError(
            f"{batches[0].source.name} has no column to score ({reasons}). "
            "Name some with --columns."
        )
    return Encoding(columns, left_out, choices.impute)


def _role(
    batches: Sequence[Batch], name: str, choices: Choices
) -> NumberColumn | CategoryColumn | str:
    """The column's encoding, or the reason to leave it out."""
    kind = batches[0].cells(name).type
    wanted = name in choices.only or name in choices.categorical
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return "neither numbers nor text"
    if name in choices.categorical:
        return _categories(batches, name, wanted)
    if pa.types.is_temporal(kind):
        return "dates"
    if not wanted and _IDENTIFIER_NAME.fullmatch(_words(name)):
        return "identifier"
    if is_numeric(kind):
        return _numbers(batches, name, "", choices)

    sample = _sample(batches, name)
    if not len(sample):
        return "empty"
    if not wanted and matches(sample, r"\d{3,}").all() and matches(sample, r"0\d+").any():
        return "identifier"  # no quantity is padded with zeros
    unit = usual_unit(sample)
    if looks_numeric(sample, unit).mean() >= 0.5:
        return _numbers(batches, name, unit, choices)
    if looks_like_date(sample).mean() > 0.5:
        return "dates"
    return _categories(batches, name, wanted, choices.impute)


def _words(name: str) -> str:
    """`customerID` and `Customer_id` as "customer id"."""
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]", " ", name))


def _sample(batches: Sequence[Batch], name: str) -> pa.Array:
    """Values from all through the column, without the missing ones."""
    total, parts = sum(map(len, batches)), []
    for batch in batches:
        text = without_missing(batch.text(name)).drop_null()
        size = min(len(text), 1 + _SAMPLE * len(batch) // total)
        parts.append(text.take(np.linspace(0, len(text) - 1, size).astype(int)))
    return pa.concat_arrays(parts)


def _numbers(
    batches: Sequence[Batch], name: str, unit: str, choices: Choices
) -> NumberColumn | str:
    column = np.concatenate([read_numbers(batch, name, unit) for batch in batches])
    values = column[~np.isnan(column)]
    if not len(values):
        return "empty"
    if name not in choices.only:
        if len(values) < len(column) / 2 and not choices.impute:
            return "mostly empty"
        if disguise := _not_a_quantity(name, values):
            return disguise
    # The lower median is one of the values, so whole numbers stay whole and their ties exact.
    median = float(np.quantile(values, 0.5, method="lower"))
    if not choices.scale:
        return NumberColumn(name, 0.0, 1.0, median, unit)
    offsets = values / 2 - median / 2
    reach = np.abs(offsets).max()  # dividing by it keeps the squares from overflowing
    deviation = 2 * float(reach * np.std(offsets / reach)) if reach else 0.0
    return NumberColumn(name, median, deviation or abs(median) or 1.0, median, unit)


def _not_a_quantity(name: str, values: np.ndarray) -> str | None:
    low, high, words = float(values.min()), float(values.max()), _words(name)
    is_rate = re.search(r"\b(per|to) ", words)  # as in "steps per day" or "sales to date"
    if _DATE_NAME.fullmatch(words) and 25_000 < low <= high < 2 * low and not is_rate:
        return "dates"
    if _TIME_NAME.fullmatch(words) and 5e8 < low <= high < 2 * low:
        return "dates"
    counts_rows = high - low + 1 == len(values)
    if len(values) > 2 and (counts_rows or _SERIAL_NAME.fullmatch(words)):
        all_differ = len(np.unique(values)) == len(values)
        return "identifier" if all_differ and not (values % 1).any() else None
    return None


def _categories(
    batches: Sequence[Batch], name: str, wanted: bool, impute: bool = False
) -> CategoryColumn | str:
    limit = MOST_CATEGORIES if wanted else FEW_VALUES
    counts: Counter[str] = Counter()
    for batch in batches:
        # Counting first spares folding the case of a million different texts.
        n_distinct = pc.count_distinct(batch.text(name)).as_py()
        if n_distinct <= 10 * limit:
            counts.update(count_categories(*read_categories(batch, name)))
        if n_distinct > 10 * limit or len(counts) > limit:
            mostly_differ = n_distinct > len(batch) / 2 and not wanted
            return "identifier" if mostly_differ else f"text with over {limit:,} values"
    if not counts:
        return "empty"
    if not wanted and counts.total() < sum(map(len, batches)) / 2 and not impute:
        return "mostly empty"
    if not wanted and len(counts) > max(2, counts.total() / 2):
        return "identifier"
    return CategoryColumn(name, sorted(counts, key=lambda key: (-counts[key], key)))

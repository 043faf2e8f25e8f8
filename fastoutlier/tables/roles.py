"""Decides from the training rows which columns are numbers, categories or neither."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, fold, is_numeric
from fastoutlier.tables.dates import looks_like_date
from fastoutlier.tables.encoding import CategoryColumn, Encoding, NumberColumn, read_categories
from fastoutlier.tables.numbers import looks_numeric, read_numbers, usual_unit, without_missing

FEW_VALUES = 100
MOST_CATEGORIES = 2_000
_SAMPLE = 2_000
_IDENTIFIER_NAME = re.compile(
    r"(.* )?(id|uuid|zip|zipcode|zip code|postcode|postal code|phone)|id .*"
)
_DATE_NAME = re.compile(r"(.* )?(date|datetime|timestamp)")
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
    if _DATE_NAME.fullmatch(words) and 1e4 < low <= high < 2 * low and "to date" not in words:
        return "dates"
    if _TIME_NAME.fullmatch(words) and 5e8 < low <= high < 2 * low:
        return "dates"
    counts_rows = len(values) > 2 and high - low + 1 == len(values)
    if counts_rows and np.array_equal(np.sort(values), low + np.arange(len(values))):
        return "identifier"
    return None


def _categories(
    batches: Sequence[Batch], name: str, wanted: bool, impute: bool = False
) -> CategoryColumn | str:
    limit = MOST_CATEGORIES if wanted else FEW_VALUES
    too_many = f"text with over {limit:,} values"
    counts: Counter[str] = Counter()
    for batch in batches:
        if pc.count_distinct(batch.text(name)).as_py() > 10 * limit:
            return too_many
        keys, places = read_categories(batch, name)
        for key, count in zip(keys, np.bincount(places[places >= 0]), strict=True):
            counts[key] += int(count)
        if len(counts) > limit:
            return too_many
    if not counts:
        return "empty"
    if not wanted and counts.total() < sum(map(len, batches)) / 2 and not impute:
        return "mostly empty"
    if not wanted and len(counts) > max(2, counts.total() / 2):
        return "identifier"
    return CategoryColumn(name, sorted(counts, key=lambda key: (-counts[key], key)))

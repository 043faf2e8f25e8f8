"""Decides from the training rows what each column holds, and whether it is of use."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.tables.batch import Batch, is_numeric, matches
from fastoutlier.tables.categories import count_categories, read_spellings
from fastoutlier.tables.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    DurationColumn,
    NumberColumn,
    VectorColumn,
    is_list,
    is_vector,
)
from fastoutlier.tables.dates import DAY, looks_like_date, settle_order
from fastoutlier.tables.durations import looks_like_duration, read_durations
from fastoutlier.tables.encoding import Encoding, threads_for
from fastoutlier.tables.identifiers import are_identifiers, date_unit, holds_identifiers
from fastoutlier.tables.numbers import (
    looks_numeric,
    read_numbers,
    refuse_other_spelling,
    usual_unit,
    without_missing,
)
from fastoutlier.tables.strays import Census
from fastoutlier.tables.wall_clock import read_wall_clock

_VALUES_BESIDE_A_WORD = 10
_SAMPLE = 2_000
# The share of its values that may differ in a category: in text, and where the type declares one.
_MOST_DISTINCT, _MOST_DECLARED = 0.5, 0.95
_SUMMER_TIME = 3600
_IDENTIFIER, _SELDOM = "identifier", "text that seldom repeats"
_UNREADABLE = "neither numbers nor text"

Role = Column | str  # a text is the reason to leave the column out


@dataclass(frozen=True)
class Choices:
    """What the user has settled. With `only`, every column in it is used, whatever it holds."""

    only: Sequence[str] = ()
    categorical: Sequence[str] = ()
    left_out: dict[str, str] = field(default_factory=dict)


class TrainingTable(NamedTuple):
    """Rows to fit on, with what the user has settled about their columns."""

    batches: Sequence[Batch]
    choices: Choices = Choices()


def choose_encoding(
    batches: Sequence[Batch], choices: Choices, workers: Workers = SERIAL, dates: bool = False
) -> Encoding:
    """An encoding for the first batch's columns, from the values in all batches.

    Without `dates`, it leaves out dates, times of day and durations.
    """
    names, columns, left_out = batches[0].rows.schema.names, [], {}
    workers = threads_for(sum(map(len, batches)), workers)
    roles = workers.map(lambda name: _role(batches, name, choices, dates), names)
    for name, found in zip(names, roles, strict=True):
        role = found() if callable(found) else found
        if not isinstance(role, str):
            columns.append(role)
        elif name in (*choices.only, *choices.categorical) and name not in choices.left_out:
            raise ValueError(f"{batches[0].source.name}: column {name!r} can't be used: {role}.")
        else:
            left_out[name] = role
    if not columns:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(left_out.items())[:6])
        raise ValueError(f"{batches[0].source.name} has no column to score ({reasons}).")
    return Encoding(columns, left_out, names)


def without_identifiers(batches: Sequence[Batch], choices: Choices, dates: bool) -> Choices:
    """The choices, with each column left out that holds identifiers in these rows."""
    left_out = dict(choices.left_out)
    for name in batches[0].rows.schema.names:
        if name not in (*choices.only, *choices.categorical):
            found = _role(batches, name, choices, dates)
            if (role := found() if callable(found) else found) in (_IDENTIFIER, _SELDOM):
                left_out[name] = str(role)
    return replace(choices, left_out=left_out)


def _role(
    batches: Sequence[Batch], name: str, choices: Choices, dates: bool
) -> Role | Callable[[], Role]:
    """Numbers in text are put off, since one column's decimal mark can settle the next one's."""
    if name in choices.left_out:
        return choices.left_out[name]
    if choices.only and name not in choices.only:
        return "not chosen"
    kind, wanted = batches[0].kind(name), name in choices.only
    if is_list(kind) and name not in choices.categorical:
        return _vectors(batches, name, wanted)
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return _UNREADABLE
    if name in choices.categorical:
        return _categories(batches, name, wanted=True)
    if pa.types.is_dictionary(batches[0].stored(name).type):
        return _categories(batches, name, wanted, _MOST_DECLARED)
    if pa.types.is_temporal(kind):
        if not dates or pa.types.is_interval(kind):
            return "dates"
        is_span = pa.types.is_duration(kind) or pa.types.is_time(kind)
        return (_durations if is_span else _dates)(batches, name, wanted)
    if is_numeric(kind):
        return _numbers(batches, name, "", wanted, dates)

    sample = _sample(batches, name)
    if not len(sample):
        return "empty"
    if not wanted and holds_identifiers(name, sample):
        return _IDENTIFIER
    # One word, such as "pending", may fill most of a column. It then counts only once.
    distinct, counts = pc.value_counts(sample).flatten()
    if len(distinct) >= _VALUES_BESIDE_A_WORD and 2 * counts.to_numpy().max() >= len(sample):
        sample = distinct
    if looks_numeric(sample, unit := usual_unit(sample)).mean() >= 0.5:
        return partial(_numbers, batches, name, unit, wanted, dates)
    if dates and looks_like_duration(sample).mean() > 0.5:
        return _durations(batches, name, wanted)
    if looks_like_date(sample).mean() > 0.5:
        return _dates(batches, name, wanted) if dates else "dates"
    return _categories(batches, name, wanted)


def _sample(batches: Sequence[Batch], name: str) -> pa.Array:
    """Values from all through the column, without the missing ones."""
    total, parts = sum(map(len, batches)), []
    for batch in batches:
        size = 1 + _SAMPLE * len(batch) // total
        text = without_missing(batch.text(name, _spread(len(batch), size))).drop_null()
        if len(text) < size / 10:  # a sparse column has to be searched for its values
            text = without_missing(batch.text(name)).drop_null()
        parts.append(text.take(_spread(len(text), size)))
    return pa.concat_arrays(parts)


def _spread(total: int, count: int) -> np.ndarray:
    return np.linspace(0, total - 1, min(total, count)).astype(int)


def _numbers(batches: Sequence[Batch], name: str, unit: str, wanted: bool, dates: bool) -> Role:
    parts = [read_numbers(batch, name, unit, strays=True) for batch in batches]
    census = Census.of(batches, name, parts)
    if census.has_levels():
        return _categories(batches, name, wanted)
    if reason := _too_few(len(values := census.values), census.n_rows, wanted):
        return reason
    counted = None if unit or (wanted and not dates) else date_unit(name, values)
    if counted is None and not wanted and are_identifiers(name, values, census.words.total()):
        return _IDENTIFIER
    if census.is_mixed():
        for batch, part in zip(batches, parts, strict=True):
            refuse_other_spelling(batch, name, part)
        role = _categories(batches, name, wanted=False)
        return "numbers mixed with other text" if isinstance(role, str) else role
    if counted is not None and not dates:
        return "dates"
    if counted:
        return _dates(batches, name, wanted, counted)
    size = float(max(values.max(), -values.min()))
    is_float32 = all(batch.kind(name) == pa.float32() for batch in batches)
    return NumberColumn(name, unit, size, census.placeholders, is_float32)


def _dates(batches: Sequence[Batch], name: str, wanted: bool, unit: str = "") -> Role:
    order, doubt = (None, None) if unit else settle_order(batches, name)
    # Dates in doubt are read as strays, which leaves the column usable if they are few.
    settled = "" if doubt else order or ""
    parts, offsets = zip(*(read_wall_clock(b, name, settled, unit) for b in batches), strict=True)
    census = Census.of(batches, name, parts)
    if doubt and (census.placeholders or census.words.total() > census.n_present / 5):
        return f"dates that could be {order} or {doubt[2]}"
    if census.is_mixed():
        return "dates mixed with other text"
    if reason := _too_few(len(census.values), census.n_rows, wanted):
        return reason
    zone = getattr(batches[0].kind(name), "tz", None) or ""
    usual = () if zone else _usual_offsets([part for part in offsets if part is not None])
    return DateColumn(name, settled, unit, zone, usual, census.placeholders)


def _usual_offsets(parts: Sequence[np.ndarray]) -> tuple[int, ...]:
    """The commonest UTC offset, and a second if the two may be one zone's winter and summer."""
    known = np.concatenate([[], *(part[~np.isnan(part)] for part in parts)]).astype(np.int64)
    offsets, counts = np.unique(known, return_counts=True)
    usual = offsets[np.argsort(-counts, kind="stable")[:2]].tolist()
    return tuple(offset for offset in usual if abs(offset - usual[0]) <= _SUMMER_TIME)


def _durations(batches: Sequence[Batch], name: str, wanted: bool) -> Role:
    census = Census.of(batches, name, [read_durations(batch, name) for batch in batches])
    if census.is_mixed():
        return "times mixed with other text"
    if reason := _too_few(len(values := census.values), census.n_rows, wanted):
        return reason
    is_clock = (
        not pa.types.is_duration(batches[0].kind(name))
        and 0 <= values.min() <= values.max() <= DAY
        and not matches(_sample(batches, name), ".*day.*").any()
    )
    return DurationColumn(name, bool(is_clock), census.placeholders)


def _vectors(batches: Sequence[Batch], name: str, wanted: bool) -> Role:
    columns = [batch.cells(name) for batch in batches]
    columns = [lists for lists in columns if lists.null_count < len(lists)]
    if not all(is_vector(lists.type) for lists in columns):
        return _UNREADABLE
    lengths = [pc.list_value_length(lists).drop_null().to_numpy() for lists in columns]
    sizes = np.unique(np.concatenate([[], *lengths]))
    if len(sizes) > 1:
        return "lists of several lengths"
    n_lists = sum(map(len, lengths)) if sizes.any() else 0
    return _too_few(n_lists, sum(map(len, batches)), wanted) or VectorColumn(name, int(sizes[0]))


def _too_few(n_values: int, n_rows: int, wanted: bool) -> str | None:
    """One value has nothing to be compared with."""
    if not n_values:
        return "empty"
    return "mostly empty" if n_values == 1 and n_rows > 2 and not wanted else None


def _categories(
    batches: Sequence[Batch], name: str, wanted: bool, most_distinct: float = _MOST_DISTINCT
) -> Role:
    n_rows = sum(map(len, batches))
    if not wanted and n_rows > _SAMPLE:
        # Counting first spares folding the case of a million different texts.
        distinct = [_values_in_use(batch, name).cast(pa.string()) for batch in batches]
        most = most_distinct * n_rows
        may_differ = sum(map(len, distinct)) > most
        if may_differ and pc.count_distinct(pa.chunked_array(distinct)).as_py() > most:
            return _IDENTIFIER
    spellings: Counter[tuple[str, Any]] = Counter()
    for batch in batches:
        values, keys, places = read_spellings(batch, name)
        labels = map(_label, values.to_pylist())
        spellings.update(count_categories(list(zip(keys, labels, strict=True)), places))
    counts: Counter[str] = Counter()
    label_of: dict[str, Any] = {}
    for (key, label), count in sorted(spellings.items(), key=lambda at: (-at[1], str(at[0][1]))):
        counts[key] += count
        label_of.setdefault(key, label)
    if reason := _too_few(counts.total(), n_rows, wanted):
        return reason
    if not wanted and len(counts) > max(2, most_distinct * counts.total()):
        return _IDENTIFIER if counts.total() > n_rows / 2 else _SELDOM
    keys = sorted(counts, key=lambda key: (-counts[key], key))
    return CategoryColumn(name, keys, [label_of[key] for key in keys])


def _values_in_use(batch: Batch, name: str) -> pa.Array:
    """A declared category may list values that no row has."""
    values, places = batch.distinct(name)
    return values.filter(np.bincount(places + 1, minlength=len(values) + 1)[1:] > 0)


def _label(value: Any) -> Any:
    """The value in a type that a model file can hold."""
    is_plain = isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)

"""Decides from the training rows which columns are numbers, categories or neither."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier.tables.batch import Batch, is_numeric
from fastoutlier.tables.dates import looks_like_date
from fastoutlier.tables.encoding import (
    CategoryColumn,
    Encoding,
    NumberColumn,
    count_categories,
    read_spellings,
    threads_for,
)
from fastoutlier.tables.identifiers import disguise_of, holds_identifiers
from fastoutlier.tables.numbers import looks_numeric, read_numbers, usual_unit, without_missing

_SAMPLE = 2_000

Role = NumberColumn | CategoryColumn | str  # a text is the reason to leave the column out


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
    batches: Sequence[Batch], choices: Choices, workers: Workers = SERIAL
) -> Encoding:
    """An encoding for the first batch's columns, from the values in all batches."""
    names, columns, left_out = batches[0].rows.schema.names, [], {}
    workers = threads_for(sum(map(len, batches)), workers)
    roles = workers.map(lambda name: _role(batches, name, choices), names)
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


def _role(batches: Sequence[Batch], name: str, choices: Choices) -> Role | Callable[[], Role]:
    """Numbers in text are put off, since one column's decimal mark can settle the next one's."""
    if name in choices.left_out:
        return choices.left_out[name]
    if choices.only and name not in choices.only:
        return "not chosen"
    kind, wanted = batches[0].kind(name), name in choices.only
    if pa.types.is_nested(kind) or "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return "neither numbers nor text"
    if name in choices.categorical:
        return _categories(batches, name, wanted=True)
    if pa.types.is_temporal(kind):
        return "dates"
    is_declared = pa.types.is_dictionary(batches[0].stored(name).type)
    if is_numeric(kind) and not is_declared:
        return _numbers(batches, name, "", wanted)

    sample = _sample(batches, name)
    if not len(sample):
        return "empty"
    if not wanted and holds_identifiers(name, sample):
        return "identifier"
    if not is_declared and looks_numeric(sample, unit := usual_unit(sample)).mean() >= 0.5:
        return partial(_numbers, batches, name, unit, wanted)
    if looks_like_date(sample).mean() > 0.5:
        return "dates"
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


def _numbers(batches: Sequence[Batch], name: str, unit: str, wanted: bool) -> Role:
    parts = [read_numbers(batch, name, unit) for batch in batches]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if (gaps := np.isnan(values)).any():
        values = values[~gaps]
    if not len(values):
        return "empty"
    if not wanted and (reason := _too_few(len(values), len(gaps)) or disguise_of(name, values)):
        return reason
    return NumberColumn(name, unit, float(max(values.max(), -values.min())))


def _too_few(n_values: int, n_rows: int) -> str | None:
    """One value has nothing to be compared with."""
    return "mostly empty" if n_values == 1 and n_rows > 2 else None


def _categories(batches: Sequence[Batch], name: str, wanted: bool) -> Role:
    n_rows = sum(map(len, batches))
    if not wanted and n_rows > _SAMPLE:
        # Counting first spares folding the case of a million different texts.
        distinct = [batch.distinct(name)[0].cast(pa.string()) for batch in batches]
        is_exact = not pa.types.is_dictionary(batches[0].stored(name).type)
        may_differ = is_exact and sum(map(len, distinct)) > n_rows / 2
        if may_differ and pc.count_distinct(pa.chunked_array(distinct)).as_py() > n_rows / 2:
            return "identifier"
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
    if not counts:
        return "empty"
    if not wanted and (reason := _too_few(counts.total(), n_rows)):
        return reason
    if not wanted and len(counts) > max(2, counts.total() / 2):
        return "identifier" if counts.total() > n_rows / 2 else "text that seldom repeats"
    keys = sorted(counts, key=lambda key: (-counts[key], key))
    return CategoryColumn(name, keys, [label_of[key] for key in keys])


def _label(value: Any) -> Any:
    """The value in a type that a model file can hold."""
    is_plain = isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
    return value if is_plain else str(value)

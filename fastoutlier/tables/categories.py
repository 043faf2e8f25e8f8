"""Reads a column's values as categories, under one key for all spellings of each."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fastoutlier.tables.batch import Batch, fold, is_text

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_VIEW = pa.string_view().id


def category_key(text: str) -> str:
    """One spelling for `Paris`, `PARIS` and `paris.`, and for `7` and `7.0`."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else fold(text).removesuffix(".")


def read_spellings(batch: Batch, column: str) -> tuple[pa.Array, list[str], np.ndarray]:
    """The column's distinct values, their keys, and each row's place among them: -1 for a gap."""
    if pa.types.is_nested(kind := batch.kind(column)):
        raise ValueError(f"{batch.source.name}: column {column!r} holds {kind}, not categories.")
    values, places = batch.distinct(column)
    gaps = {"", *batch.source.missing, *["nan"] * pa.types.is_floating(values.type)}
    if values.type.id == _VIEW:  # Arrow can't take rows of it
        values = values.cast(pa.string())
    spelled = values if is_text(values.type) else values.cast(pa.string())
    texts = [(text or "").strip() for text in spelled.to_pylist()]
    kept = [at for at, text in enumerate(texts) if text not in gaps]
    if len(kept) < len(texts):
        renumbered = np.full(len(texts) + 1, -1, np.int32)
        renumbered[kept] = np.arange(len(kept))
        values, places = values.take(np.array(kept, int)), renumbered[places]
    return values, [category_key(texts[at]) for at in kept], places


def read_categories(batch: Batch, column: str) -> tuple[list[str], np.ndarray]:
    """A list of keys, which may repeat, and each row's place in it: -1 for a missing value."""
    return read_spellings(batch, column)[1:]


def count_categories(keys: Sequence[Any], places: np.ndarray) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for key, count in zip(keys, np.bincount(places + 1)[1:].tolist(), strict=False):
        if count:
            counts[key] += count
    return counts

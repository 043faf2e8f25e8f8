"""How each column becomes features. A model keeps this, so that new files are read alike."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastoutlier.tables.batch import Batch, fold
from fastoutlier.tables.numbers import read_numbers

_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")


@dataclass(frozen=True)
class NumberColumn:
    """One feature, `(value - centre) / scale`. An imputed value is the median."""

    name: str
    centre: float
    scale: float
    median: float
    unit: str = ""

    @property
    def width(self) -> int:
        return 1


@dataclass(frozen=True)
class CategoryColumn:
    """A 0/1 feature for each value, commonest first, and a last one for values never seen."""

    name: str
    values: Sequence[str]

    @property
    def width(self) -> int:
        return len(self.values) + 1


class Encoded(NamedTuple):
    """The features of the rows that can be scored, and which rows those are."""

    features: np.ndarray
    scorable: np.ndarray
    n_incomplete: int
    n_unseen: int


@dataclass(frozen=True)
class Encoding:
    """The feature columns in order, the reason for leaving out each other one, and gap filling."""

    columns: Sequence[NumberColumn | CategoryColumn]
    left_out: dict[str, str]
    impute: bool = False

    @property
    def width(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def starts(self) -> np.ndarray:
        """Each column's first feature."""
        return np.cumsum([0] + [column.width for column in self.columns[:-1]])

    def encode(self, batch: Batch) -> Encoded:
        """The batch's features. Its columns may come in any order, and among others."""
        by_feature = np.zeros((self.width, len(batch)))
        incomplete, unseen = np.zeros((2, len(batch)), bool)
        for column, start in zip(self.columns, self.starts, strict=True):
            if isinstance(column, NumberColumn):
                incomplete |= _scale(batch, column, by_feature[start])
            else:
                codes = _category_codes(batch, column)
                incomplete |= codes < 0
                unseen |= codes == len(column.values)
                by_feature[start + np.maximum(codes, 0), np.arange(len(batch))] = 1
        scorable = ~incomplete | self.impute
        features = np.ascontiguousarray(by_feature.T if scorable.all() else by_feature.T[scorable])
        return Encoded(features, scorable, int(incomplete.sum()), int(unseen.sum()))


def category_key(text: str) -> str:
    """One spelling for `Paris`, `PARIS` and `paris.`, and for `7` and `7.0`."""
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else fold(text).removesuffix(".")


def read_categories(batch: Batch, column: str) -> tuple[list[str], np.ndarray]:
    """A list of keys, which may repeat, and each row's place in it: -1 for a missing value."""
    text = batch.text(column)
    if pa.types.is_floating(batch.cells(column).type):
        text = pc.if_else(pc.equal(text, "nan"), None, text)
    coded = pc.dictionary_encode(text)
    keys = [category_key(value) for value in coded.dictionary.to_pylist()]
    return keys, coded.indices.fill_null(-1).to_numpy()


def count_categories(keys: Sequence[str], places: np.ndarray) -> Counter[str]:
    counts: Counter[str] = Counter()
    for key, count in zip(keys, np.bincount(places[places >= 0]), strict=True):
        counts[key] += int(count)
    return counts


def _category_codes(batch: Batch, column: CategoryColumn) -> np.ndarray:
    keys, places = read_categories(batch, column.name)
    code_of = {value: code for code, value in enumerate(column.values)}
    return np.array([*(code_of.get(key, len(code_of)) for key in keys), -1])[places]


def _scale(batch: Batch, column: NumberColumn, out: np.ndarray) -> np.ndarray:
    """Write the column's feature to `out`, and return which values were missing."""
    values = read_numbers(batch, column.name, column.unit)
    missing = np.isnan(values)
    with np.errstate(over="ignore"):
        np.subtract(np.where(missing, column.median, values), column.centre, out=out)
        out /= column.scale
    if (huge := np.isinf(out)).any():
        raise batch.bad_cell(int(huge.argmax()), column.name, "is too large to scale.")
    return missing

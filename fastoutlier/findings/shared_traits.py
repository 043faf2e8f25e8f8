"""What flagged rows may share besides a wrong cell: a category, a period, or nearly all values."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fastoutlier._parallel import SERIAL
from fastoutlier.findings.flagged import Flagged
from fastoutlier.findings.reasons import WHOLE_ROW
from fastoutlier.findings.words import own_values, shown
from fastoutlier.index.search import nearest_to_own
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet
from fastoutlier.tables.columns import Column, DateColumn
from fastoutlier.tables.encoding import VECTOR

_FEWEST = 5
_LEAST_FLAGGED = 0.4  # of a category's or a period's rows, for it to be the cause
_MOST_NORMAL = 0.1  # of the normal rows, for a trait to be worth a word
_NEAR = 0.1  # of the usual distance between rows
_MOST_COMPARED = 4000

Group = tuple[str, int, np.ndarray, str]


class Traits:
    def __init__(self, flagged: Flagged) -> None:
        self._flagged, encoding = flagged, flagged.encoding
        self._rows_per_sample = flagged.n_normal / max(len(flagged.normal), 1)
        self._categories: list[tuple[int, Any, np.ndarray, np.ndarray]] = []
        self._dates: list[tuple[int, Any, np.ndarray, np.ndarray]] = []
        if not encoding:
            return
        for at, column in enumerate(encoding.columns):
            if hasattr(column, "labels") or isinstance(column, DateColumn):
                cell = encoding.starts[at]
                normal = np.sort(flagged.normal[np.isfinite(flagged.normal[:, cell]), cell])
                kind = self._dates if isinstance(column, DateColumn) else self._categories
                kind.append((at, column, flagged.cells[:, cell], normal))

    def groups(self, is_free: np.ndarray) -> Iterator[Group]:
        """Among the rows that are still free when each is asked for."""
        for at, column, cells, normal in self._dates:
            rows = np.flatnonzero(
                is_free & np.isfinite(cells) & (self._flagged.reasons.columns != at)
            )
            rows = rows[np.argsort(cells[rows], kind="stable")]
            between = np.diff(normal.searchsorted(cells[rows])) * self._rows_per_sample
            for run in np.split(
                rows, 1 + np.flatnonzero(between > max(_FEWEST, self._rows_per_sample))
            ):
                if len(run) >= 2 * _FEWEST and self._are_most(run, normal, *cells[run[[0, -1]]]):
                    yield "period", at, run, f"many rows are unusual {_period(column, cells[run])}"
        for at, column, cells, normal in self._categories:
            is_known = (
                is_free & (cells < len(column.labels)) & (self._flagged.reasons.columns != at)
            )
            codes, counts = np.unique(cells[is_known], return_counts=True)
            for code in codes[counts >= _FEWEST]:
                if self._are_most(
                    rows := np.flatnonzero(is_free & (cells == code)), normal, code, code
                ):
                    yield "one category", at, rows, f"many rows are unusual {_label(column, code)}"
        for rows in self._near_copies(np.flatnonzero(is_free)[:_MOST_COMPARED]):
            lead = np.bincount(self._flagged.reasons.columns[rows] - WHOLE_ROW).argmax() + WHOLE_ROW
            first = self._flagged.reasons.sentences[rows[0]]
            yield (
                "near copies",
                int(lead),
                rows,
                f"they are near copies of each other; in the first, {first}",
            )

    def shared_by(self, rows: np.ndarray, apart_from: int) -> str:
        """The end of a sentence, if all of the rows share a trait that few normal rows have."""
        for traits, words in (
            (self._dates, _period),
            (self._categories, lambda c, v: _label(c, v[0])),
        ):
            for at, column, cells, normal in traits if len(rows) >= _FEWEST else ():
                own = cells[rows]
                is_one = traits is self._dates or own.min() == own.max() < len(column.labels)
                if at == apart_from or not (is_one and np.isfinite(own).all()):
                    continue
                if _count(normal, own.min(), own.max()) <= _MOST_NORMAL * len(normal):
                    return f", all {words(column, own)}"
        return ""

    def _are_most(self, rows: np.ndarray, normal: np.ndarray, low: float, high: float) -> bool:
        others = (_count(normal, low, high) + 1) * self._rows_per_sample - 1
        return len(rows) >= _LEAST_FLAGGED * (len(rows) + others)

    @cached_property
    def _units(self) -> np.ndarray:
        """Each cell's spread. Two categories are a spread or more apart."""
        normal, encoding = (
            np.nan_to_num(self._flagged.normal[:_MOST_COMPARED], posinf=0),
            self._flagged.encoding,
        )
        assert encoding
        units = np.where(
            encoding.n_values > 0, 1.0, np.subtract(*np.quantile(normal, [0.9, 0.1], axis=0))
        )
        is_vector = encoding.kinds >= VECTOR
        units[is_vector] = units[is_vector].mean() if is_vector.any() else 0
        return np.where(units > 0, units, np.inf)

    def _near_copies(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        flagged = self._flagged
        if len(rows) < _FEWEST or flagged.cells.shape[1] < 2 or len(flagged.normal) < 2:
            return
        points, normal = (
            (np.nan_to_num(cells, posinf=0) / self._units).clip(-1e100, 1e100)
            for cells in (flagged.cells[rows], flagged.normal[:_MOST_COMPARED])
        )
        training = TrainingSet.of(points, METRICS["euclidean"], SERIAL)
        lists = nearest_to_own(training, min(_FEWEST, n := training.n_points)).compact()
        radius = _NEAR * np.median(
            np.linalg.norm(normal - np.roll(normal, len(normal) // 2, 0), axis=1)
        )
        entries = np.flatnonzero(lists.distances <= radius)
        links = lists.stops.searchsorted(entries, "right"), lists.points[entries]
        groups = connected_components(coo_array((np.ones(len(entries)), links), (n, n)), False)[1]
        groups = groups[training.point_of_row]
        for group in np.flatnonzero(np.bincount(groups) >= _FEWEST):
            own = points[is_own := groups == group]
            if is_own.sum() < 4 * _FEWEST and not flagged.is_clear[rows[is_own]].all():
                continue  # a few faint ones are better told by their column
            if np.median(np.linalg.norm(own - own.mean(axis=0), axis=1)) <= radius:  # and no chain
                yield rows[is_own]


def _count(rising: np.ndarray, low: float, high: float) -> int:
    return int(rising.searchsorted(high, "right") - rising.searchsorted(low))


def _period(column: Column, cells: np.ndarray) -> str:
    first, last = map(shown, own_values(column, np.array([cells.min(), cells.max()])))
    return f"where {shown(column.name)} is " + (
        first if first == last else f"from {first} to {last}"
    )


def _label(column: Column, code: float) -> str:
    return f"where {shown(column.name)} = {shown(own_values(column, np.array([code]))[0])}"

"""Turns cells into rows of finite, comparable numbers, between which a distance makes sense."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fastoutlier._kernels.gaps import fill_from_donors
from fastoutlier._kernels.search.copies import distinct_rows
from fastoutlier._memory import require_memory
from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._round_off import RoundOff, find_round_off, round_off_between, slack_of, snap
from fastoutlier._validation import LARGEST_VALUE
from fastoutlier.space.sampling import sample_by_value
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.places import centre_and_spread, on_globe

MOST_INDICATORS = 32
_DONORS = 512
_STRAY_DISTANCE = 10  # in diagonals of the box around the training rows
_CELLS_PER_TASK = 1 << 15


@dataclass(frozen=True, eq=False)
class Features:
    """A number becomes `(value - centre) / scale`. The numbers of a vector share one scale.

    A category of few values has a 0/1 feature for each, and one for values never seen. Any other
    has one feature, its value's rarity. A gap takes the value of the nearest of the `donors`, or
    else the column's `fill`: a median alone can lie where no row does. A stray word lies far out.

    Under scaling, a place is a point on the globe: one feature for its latitude, two for the rest.
    """

    cells: np.ndarray  # of the training rows
    n_values: np.ndarray  # 0 for a number
    is_float32: np.ndarray
    widths: np.ndarray
    centres: np.ndarray
    scales: np.ndarray
    fills: np.ndarray
    donors: np.ndarray  # positions among the training rows
    # The cells of each latitude and longitude.
    places: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))

    @classmethod
    def of(cls, cells: np.ndarray, encoding: Encoding, scale: bool) -> "Features":
        given, n_values = cells, encoding.n_values
        round_off = _round_off_of(cells := _without_strays(cells), encoding.is_float32)
        cells = snap(cells, round_off)
        fills, deviations = np.zeros((2, len(n_values)))
        for at in np.flatnonzero(n_values == 0):
            fills[at], deviations[at] = _median_and_deviation(cells[:, at])
        for vector in encoding.vectors:  # which then varies as much as one other column
            deviations[vector] = np.hypot.reduce(deviations[vector]) or np.abs(fills[vector]).max()
        scales = _positive(fills, deviations)
        widths = np.where(n_values <= MOST_INDICATORS, n_values + 1, 1)
        ranked = np.where(np.isnan(cells), -2 * LARGEST_VALUE, cells)
        donors = sample_by_value(ranked, _DONORS, np.random.RandomState(0)).astype(np.int64)
        centres, scales = (fills, scales) if scale else (np.zeros_like(fills), np.ones_like(fills))
        places = encoding.find_places(cells) if scale else np.empty((0, 2), np.int64)
        centres, widths[places[:, 1]] = centres.copy(), 2
        for place in places:
            centres[place], scales[place] = centre_and_spread(cells[:, place])
        learned = widths, centres, scales, fills, donors, places
        features = cls(given, n_values, encoding.is_float32, *learned)
        vars(features)["_round_off"] = round_off  # spares finding it again
        return features

    @cached_property
    def _round_off(self) -> RoundOff:
        return _round_off_of(self.known, self.is_float32)

    @cached_property
    def known(self) -> np.ndarray:
        """The training cells, with a gap for each stray word."""
        return _without_strays(self.cells)

    @cached_property
    def has_stray(self) -> np.ndarray:
        """Which training rows hold a stray word."""
        return (self.cells == np.inf).any(axis=1)

    @cached_property
    def _far(self) -> float:
        """How far out a stray word lies, among the features."""
        with np.errstate(over="ignore"):
            spans = (np.fmax.reduce(self.known) - np.fmin.reduce(self.known)) / self.scales
            diagonal = np.hypot.reduce(np.where(self.n_values > 0, 1.0, np.nan_to_num(spans)))
            return min(_STRAY_DISTANCE * float(diagonal or 1), LARGEST_VALUE)

    @cached_property
    def width(self) -> int:
        return int(self.widths.sum())

    @cached_property
    def starts(self) -> np.ndarray:
        """Each column's first feature."""
        return np.cumsum(self.widths) - self.widths

    def of_cells(self, cells: np.ndarray) -> list[int]:
        """The features that these cells become."""
        return [int(self.starts[at]) + nth for at in cells for nth in range(self.widths[at])]

    @cached_property
    def _donor_cells(self) -> tuple[np.ndarray, np.ndarray]:
        donors = snap(self.known[self.donors], self._round_off)
        spreads = _positive(*np.array([*map(_median_and_deviation, donors.T)]).T)
        return donors, np.where(self.n_values > 0, 0.0, spreads)

    @cached_property
    def _rarities(self) -> dict[int, np.ndarray]:
        """From 0 for the commonest value to 1 for one never seen, by the logarithm of its count."""
        rarities = {}
        for at in np.flatnonzero((self.n_values > 0) & (self.widths == 1)).tolist():
            codes = self.cells[~np.isnan(self.cells[:, at]), at].astype(np.int64)
            sizes = np.log1p(np.bincount(codes, minlength=self.n_values[at] + 1))
            rarities[at] = 1 - sizes / (sizes.max() or 1.0)
        return rarities

    def filled(self, cells: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        """The cells without gaps or strays."""
        if (finite := np.isfinite(cells)).all():
            return cells
        cells, gappy = np.where(finite, cells, np.float64(np.nan)), ~finite.all(axis=1)
        rows, donors = np.ascontiguousarray(cells[gappy]), self._donor_cells
        workers.over_ranges(
            lambda a, b: fill_from_donors(rows[a:b], *donors),
            len(rows),
            max(1, _CELLS_PER_TASK // rows.shape[1]),
        )
        cells[gappy] = np.where(np.isnan(rows), self.fills, rows)
        return cells

    def apply(self, cells: np.ndarray, workers: Workers = SERIAL) -> np.ndarray:
        if len(cells) * self.width > _CELLS_PER_TASK:
            require_memory(
                8 * len(cells) * (self.width + 2 * cells.shape[1]),
                f"Encoding {len(cells):,} rows as {self.width:,} features",
                "Fit a model on a part of them, and score the rest in parts.",
            )
        given = snap(cells, self._round_off)
        cells = self.filled(given, workers)
        with np.errstate(over="ignore"):
            scaled = np.subtract(cells, self.centres, order="C")
            scaled /= self.scales
            downs = np.empty((len(cells), len(self.places)))
            for nth, place in enumerate(self.places):
                offsets = on_globe(cells[:, place], self.centres[place]) / self.scales[place[0]]
                scaled[:, place], downs[:, nth] = offsets[:, :2], offsets[:, 2]
        if cells is not given and (strays := given == np.inf).any():
            scaled[strays] += self._far
        np.minimum(np.maximum(scaled, -LARGEST_VALUE, out=scaled), LARGEST_VALUE, out=scaled)
        if not np.count_nonzero(self.n_values) and not len(self.places):
            return scaled
        out, numbers = np.zeros((len(cells), self.width)), self.n_values == 0
        out[:, self.starts[numbers]] = scaled[:, numbers]
        out[:, self.starts[self.places[:, 1]] + 1] = downs.clip(-LARGEST_VALUE, LARGEST_VALUE)
        for at in np.flatnonzero(~numbers).tolist():
            codes = cells[:, at].astype(np.int64)
            if at in self._rarities:
                out[:, self.starts[at]] = self._rarities[at][codes]
            else:
                out[np.arange(len(out)), self.starts[at] + codes] = 1
        return out


def _round_off_of(cells: np.ndarray, is_float32: np.ndarray) -> RoundOff:
    """The detector sees scaled float64 features, and so can't tell round-off by itself."""
    found = find_round_off(cells, constants=True)
    if not is_float32.any():
        return found
    # Many float32 values are that close by chance, so only those of near copies count.
    points = distinct_rows(np.nan_to_num(cells), np.arange(len(cells)))[0]
    coarse = round_off_between(points, slack_of(np.dtype(np.float32)))
    return (*found, *(anchors for anchors in coarse if is_float32[anchors.column]))


def _median_and_deviation(column: np.ndarray) -> tuple[float, float]:
    values = np.sort(column[~np.isnan(column)])  # which frees the sums from the order of the rows
    if not len(values):
        return 0.0, 0.0
    # The lower median is one of the values, so whole numbers stay whole and their ties exact.
    median = float(values[(len(values) - 1) // 2])
    offsets = values - median
    reach = np.abs(offsets).max()  # dividing by it keeps the squares from overflowing
    deviation = float(reach * np.std(offsets / reach)) if reach else 0.0
    return median, deviation


def _positive(medians: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """The deviations. A constant column takes its own size, or else 1."""
    return np.where(deviations > 0, deviations, np.where(medians != 0, np.abs(medians), 1.0))


def _without_strays(cells: np.ndarray) -> np.ndarray:
    return np.where(strays, np.nan, cells) if (strays := cells == np.inf).any() else cells

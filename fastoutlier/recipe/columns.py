"""Reads a row's cells as numbers on one scale, and as codes for the lookup tables."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.lookups import LEVELS, hash_codes
from fastoutlier._kernels.auto.scales import Scales, scale_cells
from fastoutlier._parallel import Workers
from fastoutlier._round_off import RoundOff, find_round_off, snap
from fastoutlier.recipe.clocks import learn_clocks, unwound, wound
from fastoutlier.recipe.dates import CYCLE_SIZES, HORIZON, choose_pairs, cycle_codes, differences
from fastoutlier.recipe.meridians import joined, learn_meridians, spelt
from fastoutlier.recipe.scales import NO_UNIT, learn_scales
from fastoutlier.tables.encoding import CATEGORY, CLOCK, DATE, NUMBER, VECTOR

# The lead of a lone stray word or negative duration, and the shares at which each is ordinary.
_ODD_LEAD, _USUAL_WORDS, _USUAL_NEGATIVES = 4.0, 0.2, 0.04


class Columns(NamedTuple):
    """What is learnt of each column alone. The numbers are followed by the dates' differences."""

    round_off: RoundOff
    clocks: np.ndarray  # (2, numbers without the differences)
    meridians: np.ndarray  # likewise
    scales: Scales
    concealed: np.ndarray  # (numbers,)
    word_leads: np.ndarray  # (numbers,)
    pairs: np.ndarray  # (differences, 2): positions among the dates
    negative_leads: np.ndarray  # (differences,)
    late_dates: np.ndarray  # sorted: those of the training rows that lie past their usual range
    n_labels: np.ndarray  # (categories,)


class Read(NamedTuple):
    """The first three have an entry for each number, and NaN or no lead for a gap."""

    positions: np.ndarray
    values: np.ndarray  # kept within the usual range
    leads: np.ndarray
    codes: np.ndarray  # (features, rows): numbers, categories, cycles, and one for levels
    hashes: np.ndarray


class Layout:
    """Where the cells of each kind are."""

    def __init__(self, kinds: np.ndarray) -> None:
        self.width = len(kinds)
        self.numbers = np.flatnonzero(np.isin(kinds, [NUMBER, DATE, CLOCK]))
        self.categories = np.flatnonzero(kinds == CATEGORY)
        self.dates = np.flatnonzero(kinds[self.numbers] == DATE)  # among the numbers
        self.is_clock = kinds[self.numbers] == CLOCK if len(self.numbers) else np.zeros(1, bool)
        runs = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds[kinds >= VECTOR]))
        self.vectors = [slice(at[0], at[-1] + 1) for at in runs]

    def numbers_of(self, cells: np.ndarray) -> np.ndarray:
        """A table without numbers gets a constant, so that every step has a column to work on."""
        if not len(self.numbers):
            return np.zeros((len(cells), 1))
        return cells if len(self.numbers) == self.width else cells.take(self.numbers, axis=1)

    def with_differences(self, numbers: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return numbers
        return np.hstack([numbers, differences(numbers[:, self.dates], pairs)])


def without_round_off(
    cells: np.ndarray, layout: Layout, workers: Workers
) -> tuple[np.ndarray, RoundOff]:
    numbers = layout.numbers_of(cells)
    if round_off := find_round_off(numbers, workers=workers):
        cells = cells.copy()
        cells[:, layout.numbers] = snap(numbers, round_off)
    return cells, round_off


def learn_columns(
    cells: np.ndarray,
    layout: Layout,
    round_off: RoundOff,
    clean_history: bool,
    workers: Workers,
    longitudes: np.ndarray,
) -> Columns:
    numbers = layout.numbers_of(cells)
    meridians = learn_meridians(numbers, layout.numbers.searchsorted(longitudes))
    clocks = learn_clocks(numbers, layout.is_clock) * np.isnan(meridians[0])
    numbers = joined(unwound(numbers, clocks), meridians)
    dates, labels = numbers[:, layout.dates], cells[:, layout.categories]
    numbers = layout.with_differences(numbers, pairs := choose_pairs(dates))
    scales, concealed = learn_scales(numbers, labels, clean_history, workers)
    is_one_time = layout.dates[scales.bins[layout.dates, -1] == 1]
    scales.units[is_one_time] = HORIZON  # a date's own size means nothing
    spans = numbers[:, numbers.shape[1] - len(pairs) :]
    has_words = np.fmax.reduce(numbers, axis=None, initial=0) == np.inf
    n_words = np.isinf(numbers).sum(axis=0) if has_words else np.zeros(numbers.shape[1])
    is_late = np.isfinite(dates) & (dates > scales.edges[layout.dates, 1])
    return Columns(
        round_off,
        clocks,
        meridians,
        scales,
        concealed,
        _odd_leads(n_words, len(cells), _USUAL_WORDS),
        pairs,
        _odd_leads((spans < 0).sum(axis=0), np.isfinite(spans).sum(axis=0), _USUAL_NEGATIVES),
        np.unique(dates[is_late]),
        np.fmax.reduce(labels, axis=0, initial=-1).astype(np.int64) + 1,
    )


def _odd_leads(counts: np.ndarray, totals: np.ndarray | int, usual: float) -> np.ndarray:
    shares = np.maximum(counts - 1, 0) / np.maximum(totals, 1)
    return _ODD_LEAD * np.maximum(1 - shares / usual, 0) ** 2


class Reader:
    def __init__(self, layout: Layout, columns: Columns) -> None:
        self.layout, self.columns = layout, columns
        self.n_numbers = len(columns.concealed)
        self.categories = self.n_numbers + np.arange(len(layout.categories))  # as features
        # A category's codes are a gap, its labels, and one for any other.
        cycles = np.tile(CYCLE_SIZES, len(layout.dates))
        bins = columns.scales.bins[:, -1] + 1
        self.sizes = np.concatenate([bins, columns.n_labels + 2, cycles, [LEVELS]]).astype(np.int64)
        # A date that follows another closely is judged by their difference, or the three would
        # predict each other by the kinks in their scales.
        later, units = layout.dates[columns.pairs[:, 1]], columns.scales.units
        self._followers = later[2 * units[len(layout.is_clock) :] < units[later]]
        self.firsts = self.sizes.cumsum() - self.sizes  # of each feature's codes, among all

    @cached_property
    def varying(self) -> np.ndarray:
        """The features that can tell the training rows apart."""
        is_varying = np.ones(len(self.sizes) - 1, bool)
        is_varying[: self.n_numbers] = self.sizes[: self.n_numbers] > 2
        return np.flatnonzero(is_varying)

    def without_own(self, number: int, features: np.ndarray) -> np.ndarray:
        """The features that may predict a number: none that is made from the same cell."""
        dates, is_allowed = self.layout.dates, features != number
        if number in dates or number >= len(self.layout.is_clock):
            own = np.flatnonzero(np.isin(dates, [number, *self._followers]))
            cycles = self.n_numbers + len(self.categories) + len(CYCLE_SIZES) * own[:, None]
            is_allowed &= ~np.isin(
                features, np.c_[dates[own], cycles + np.arange(len(CYCLE_SIZES))]
            )
        return features[is_allowed]

    def read(self, cells: np.ndarray) -> Read:
        layout, columns = self.layout, self.columns
        numbers = unwound(snap(layout.numbers_of(cells), columns.round_off), columns.clocks)
        numbers = layout.with_differences(joined(numbers, columns.meridians), columns.pairs)
        codes = np.zeros((len(self.sizes), len(cells)), np.int32)
        if len(self.categories):
            labels = np.minimum(cells[:, layout.categories], columns.n_labels) + 1
            codes[self.categories] = np.fmax(labels, 0).T
        if len(layout.dates):
            dates, numbers = numbers[:, layout.dates], numbers.copy()
            codes[self.n_numbers + len(self.categories) : -1] = cycle_codes(dates)
            numbers[:, layout.dates] = np.where(self._has_moved_on(dates), np.nan, dates)
        positions, values, leads = scale_cells(numbers, columns.scales, codes)
        if (words := numbers == np.inf).any():
            leads += words * columns.word_leads
        if len(columns.pairs):
            first = len(layout.numbers)
            values[:, self._followers] *= 0
            leads[:, first:] += (numbers[:, first:] < 0) * columns.negative_leads
        return Read(positions, values, leads, codes, hash_codes(codes, self.varying))

    def in_own_units(self, values: np.ndarray) -> np.ndarray:
        """Values on the common scale as numbers of the usual range; NaN in an empty column."""
        out, scales = np.full(values.shape, np.nan), self.columns.scales
        for at, count in enumerate(np.isfinite(scales.knots).sum(axis=1).tolist()):
            if scales.units[at] < NO_UNIT:
                line = scales.heights[at, :count, 1], scales.knots[at, :count]
                out[:, at] = np.interp(values[:, at], *line)
        plain = slice(len(self.layout.is_clock))
        out[:, plain] = spelt(wound(out[:, plain], self.columns.clocks), self.columns.meridians)
        return out

    def _has_moved_on(self, dates: np.ndarray) -> np.ndarray:
        """Such a date's place tells nothing. The fit knows that its own late dates were no such."""
        ahead = dates - self.columns.scales.edges[self.layout.dates, 1]
        late = self.columns.late_dates
        is_new = late.searchsorted(dates) == late.searchsorted(dates, "right")
        return (ahead > 0) & (ahead <= HORIZON) & is_new

"""What a category says: how rare it is, and what the numbers of its rows usually are."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.effects import UNIT, add_by_slot, add_to_sums

_LEAST_VARIANCE = 0.001
_COMPARED_PARTNERS = 32
_PRIOR_ROWS = 20  # that draw a value's own spread towards the usual one
_HELPFUL = 0.8  # a partner leaves at most this share of a category's entropy


class _Category(NamedTuple):
    """Its slots are the codes, then one for any unseen code and one for a gap."""

    column: int
    counts: np.ndarray
    # (slots, 3 * columns): for each scaled number, its shift, the variance of that estimate, and
    # the logarithm of its spread over the usual one
    table: np.ndarray

    def slots(self, cells: np.ndarray) -> np.ndarray:
        codes, unseen = cells[:, self.column], len(self.counts) - 2
        return np.where(np.isnan(codes), unseen + 1, np.minimum(codes, unseen)).astype(np.int64)


class _Pairs(NamedTuple):
    """How often a category's values occur beside those of the partner that predicts it best."""

    partner: int
    keys: np.ndarray  # sorted
    counts: np.ndarray
    entropy: float


class Categories:
    """Learns from all rows. `values` are their scaled, centred numbers, which it uses up."""

    def __init__(
        self, cells: np.ndarray, columns: np.ndarray, values: np.ndarray, sample: np.ndarray
    ) -> None:
        self._each: list[_Category] = []
        self._noise = np.ones(cells.shape[1])
        sizes = [int(np.nanmax(cells[:, at], initial=-1)) + 3 for at in columns]
        slots = []
        # Coarse categories go first: they are estimated well, and leave less noise for fine ones.
        for size, column in sorted(zip(sizes, columns.tolist(), strict=True)):
            slots.append(own := _Category(column, np.empty(size), values).slots(cells))
            effects, doubts, self._noise = _learn_effects(values, own, size)
            add_by_slot(effects, own, -1.0, values)
            table = np.hstack([effects, doubts, np.zeros_like(effects)])
            self._each.append(_Category(column, np.bincount(own, minlength=size), table))
        residuals = np.abs(values[sample])
        for category, own in zip(self._each, slots, strict=True):
            spreads = _learn_spreads(residuals, own[sample], len(category.counts))
            category.table[:, 2 * cells.shape[1] :] = np.log(spreads)
            residuals /= spreads[own[sample]]
        self._rarities = [_rarities(category.counts) for category in self._each]
        self._pairs = [self._learn_pairs(at, slots, sample) for at in range(len(slots))]

    def _learn_pairs(self, at: int, slots: list[np.ndarray], sample: np.ndarray) -> _Pairs | None:
        size = len(self._each[at].counts)

        def doubt(theirs: np.ndarray) -> float:
            """The mean surprise at a sampled row's value, given the other rows in its group."""
            _, pair, pairs = np.unique(theirs * size + own, False, True, True)
            return np.log(np.bincount(theirs)[theirs] / (pairs[pair] - 1 + shares)).mean()

        own = slots[at][sample]
        shares = self._each[at].counts[own] / len(slots[at])
        others = [other for other in range(len(slots)) if 0 < abs(other - at) <= _COMPARED_PARTNERS]
        doubts = {other: doubt(slots[other][sample]) for other in others}
        if min(doubts.values(), default=np.inf) > -np.log(shares).mean() * _HELPFUL:
            return None
        partner = min(others, key=doubts.__getitem__)
        keys, counts = np.unique(slots[partner] * size + slots[at], return_counts=True)
        surprises = np.log(self._each[partner].counts[keys // size] / counts)
        return _Pairs(partner, keys, counts, float((surprises * counts).sum() / counts.sum()))

    def context(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cell, what its row's categories predict, their doubt, and its own surprise.

        The doubt is the factor by which a residual spreads more than is usual.
        A surprise is zero for a number, and otherwise in normal deviations of the same rarity.
        """
        sums, surprises = np.zeros((len(cells), 3 * cells.shape[1])), np.zeros(cells.shape)
        slots = [category.slots(cells) for category in self._each]
        for category, own, rarities, pairs in zip(
            self._each, slots, self._rarities, self._pairs, strict=True
        ):
            add_by_slot(category.table, own, 1.0, sums)
            rarity = rarities[own]
            if pairs:
                theirs, totals = slots[pairs.partner], self._each[pairs.partner].counts
                keys = theirs * len(rarities) + own
                at = np.minimum(pairs.keys.searchsorted(keys), len(pairs.keys) - 1)
                together = np.where(pairs.keys[at] == keys, pairs.counts[at], 1)
                given = np.log(np.maximum(totals[theirs], 1) / together) - pairs.entropy
                known = (own < len(rarities) - 1) & (theirs < len(totals) - 1)
                rarity = np.maximum(rarity, given * known)
            surprises[:, category.column] = np.sqrt(2 * rarity)
        predicted, doubts, spreads = sums.reshape(len(cells), 3, -1).transpose(1, 0, 2)
        return predicted, np.sqrt(np.exp(2 * spreads) + doubts / self._noise), surprises


def _rarities(counts: np.ndarray) -> np.ndarray:
    """The logarithm of how much rarer than a usual value each is. A gap is not rare."""
    logarithms = np.log(np.maximum(counts[:-1], 1))
    usual = (logarithms * counts[:-1]).sum() / max(counts[:-1].sum(), 1)
    return np.append(np.maximum(usual - logarithms, 0), 0)


def _learn_effects(values: np.ndarray, slots: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Each slot's mean, shrunk where its rows are few; their doubts; and the variance left."""
    sums = np.zeros((size, 3, values.shape[1]), np.int64)
    add_to_sums(values, slots, sums)
    sums[-1] = 0  # a gap says nothing
    counts, totals, squares = sums[:, 0], sums[:, 1] * UNIT, sums[:, 2].sum(axis=0) * UNIT
    n_rows, n_slots = counts.sum(axis=0), (counts > 0).sum(axis=0)
    explained = (totals**2 / np.maximum(counts, 1)).sum(axis=0)
    within = np.where(n_rows > n_slots, (squares - explained) / np.maximum(n_rows - n_slots, 1), 1)
    within = np.maximum(within, _LEAST_VARIANCE)
    between = np.maximum(explained - n_slots * within, 0) / np.maximum(n_rows, 1)
    weights = between / (within + counts * between)
    return totals * weights, within * weights, within


def _learn_spreads(residuals: np.ndarray, slots: np.ndarray, size: int) -> np.ndarray:
    """Each slot's mean absolute residual over that of all: a dear product's price varies more."""
    sums = np.zeros((size, 3, residuals.shape[1]), np.int64)
    add_to_sums(residuals, slots, sums)
    counts, totals = sums[:, 0], sums[:, 1] * UNIT
    floor = np.sqrt(_LEAST_VARIANCE)
    usual = totals.sum(axis=0) / np.maximum(counts.sum(axis=0), 1) + floor
    spreads = ((totals + floor * counts) / usual + _PRIOR_ROWS) / (counts + _PRIOR_ROWS)
    spreads[-1] = 1
    return np.maximum(spreads, 1)  # a narrower one would magnify every slip

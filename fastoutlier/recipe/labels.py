"""What a category's value says: how rare it is, and how badly it fits the rest of its row."""

from typing import NamedTuple

import numpy as np

from fastoutlier.recipe.columns import Read, Reader
from fastoutlier.recipe.expectations import common_sizes

_COMPARED_PARTNERS = 64
# A misfit counts for less where this share of the rows, or this many, have one too.
_COMMON, _FEW = 0.01, 12
_HELPFUL = 0.8  # a partner leaves at most this share of a category's entropy
# How many rows' worth of the overall shares each of the partner's groups starts with.
_PRIORS = 4.0 ** np.arange(-4, 4)


class Label(NamedTuple):
    """A category, and how often its codes occur beside those of the feature that predicts it."""

    counts: np.ndarray  # of each code among all rows, and 0 for a gap
    partner: int
    keys: np.ndarray  # sorted: the partner's code times `len(counts)`, plus its own
    together: np.ndarray  # how many sampled rows have each key
    prior: float
    unit: float  # of its misfits


def learn_label(reader: Reader, at: int, cells: np.ndarray, many: Read, rows: Read) -> Label:
    feature, column = reader.categories[at], cells[:, reader.layout.categories[at]]
    counts = np.bincount(np.fmax(column + 1, 0).astype(np.int64), minlength=reader.sizes[feature])
    counts[0] = 0
    shares, others = _shares(counts), reader.varying[reader.varying != feature]
    others = others[np.argsort(np.abs(others - feature), kind="stable")[:_COMPARED_PARTNERS]]

    def pairs(rows: Read, other: int) -> tuple[np.ndarray, np.ndarray]:
        own = rows.codes[feature]
        return np.unique(
            (rows.codes[other] * np.int64(len(counts)) + own)[own > 0], return_counts=True
        )

    def doubts(keys: np.ndarray, together: np.ndarray) -> np.ndarray:
        """For each prior, the total surprise at each row's value, given the other rows."""
        theirs, own = np.divmod(keys, len(counts))
        totals, priors = np.bincount(theirs, together)[theirs], _PRIORS[:, None]
        return np.log((totals - 1 + priors) / (together - 1 + priors * shares[own])) @ together

    own = rows.codes[feature]
    best, least = None, -np.log(shares[own[own > 0]]).sum() * _HELPFUL
    for other in others.tolist():
        if (doubt := doubts(*pairs(rows, other)).min()) < least:
            best, least = other, doubt
    if best is None:
        return Label(counts, int(feature), np.empty(0, np.int64), np.empty(0, np.int64), 1.0, 1.0)
    keys, together = pairs(many, best)
    label = Label(
        counts, best, keys, together, float(_PRIORS[doubts(keys, together).argmin()]), 1.0
    )
    misfits = Judge(label, reader, at).surprises(rows.codes)[1]
    return label._replace(unit=float(np.hypot(common_sizes(misfits[:, None], _COMMON, _FEW)[0], 1)))


def _shares(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts, 1) / max(counts.sum(), 1)


def _deviations(logarithms: np.ndarray) -> np.ndarray:
    """The normal deviations that are as many times rarer than the mean."""
    return np.sqrt(2 * np.maximum(logarithms, 0))


class Judge:
    """A label's tables, ready for rows."""

    def __init__(self, label: Label, reader: Reader, at: int) -> None:
        self.label, feature, sizes = label, reader.categories[at], reader.sizes
        counts, self._partner, keys, together, prior, unit = label
        self._feature, self._size, shares = feature, len(counts), _shares(counts)
        usual = np.log(shares) @ counts / max(counts.sum(), 1)
        self._rarities = np.append(0, _deviations(usual - np.log(shares[1:])))
        theirs, own = np.divmod(keys, len(counts))
        # Every row is judged as if it were among those counted, so a copy scores as its original.
        others = np.maximum(np.bincount(theirs, together, sizes[self._partner]) - 1, 0)
        seen = np.log((others[theirs] + prior) / ((together - 1) / shares[own] + prior))
        self._keys = np.append(keys, np.iinfo(np.int64).max)
        self._seen = np.append(_deviations(seen) / unit, 0)
        self._unseen = _deviations(np.log1p(others / prior)) / unit
        # A value of few rows has had few chances to show where it belongs.
        elsewhere = np.maximum(np.bincount(own, together, len(counts)) - 1, 0)
        self._greatest = _deviations(np.log1p(elsewhere**2 / prior)) / unit
        self._commonest = np.full(sizes[self._partner], counts.argmax())
        order = np.lexsort((-own, together))
        self._commonest[theirs[order]] = own[order]

    def surprises(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How rare each value is, and how much rarer still beside its partner's."""
        own, theirs = codes[self._feature], codes[self._partner]
        keys = theirs * np.int64(self._size) + own
        at = self._keys.searchsorted(keys)
        misfits = np.where(self._keys[at] == keys, self._seen[at], self._unseen[theirs])
        return self._rarities[own], np.minimum(misfits, self._greatest[own])

    def expected(self, codes: np.ndarray) -> np.ndarray:
        """As cells."""
        usual = self._commonest[codes[self._partner]]
        return np.where(usual > 0, usual - 1, np.nan)

"""Finds the values of a column that differ by round-off alone, and makes them equal.

Width can't tell round-off from a tight cluster, which is a scaled copy of it. So a group of values
must be minute beside the gaps around it, and the column must show more: see `_is_round_off`.
"""

from typing import NamedTuple

import numpy as np

from fastoutlier._parallel import SERIAL, Workers
from fastoutlier._validation import largest_magnitude

# Shares of a column's size up to which neighbouring values are linked into groups, tried in turn.
_LINKS = 2.0 ** -np.arange(30, 52, 4)
_LAST_BITS = 2.0**-50
# A group's width as a share of the gaps: at most, and where its values are not few.
_TIGHT, _MINUTE = 1e-5, 1e-8
_MANY_GROUPS, _FEW_VALUES = 8, 64
_VALUES_PER_TASK = 1 << 17
_SAMPLE_ROWS, _MIX = 4096, np.uint64(0x9E3779B97F4A7C15)


class Anchors(NamedTuple):
    """A value of the column that lies within `reach` of one of the rising `values` becomes it."""

    column: int
    values: np.ndarray
    reach: float


RoundOff = tuple[Anchors, ...]


def find_round_off(X: np.ndarray, workers: Workers = SERIAL, constants: bool = False) -> RoundOff:
    """Anchors for the columns that hold round-off, and with `constants` for constant ones too."""
    suspects = _suspects(X)

    def find(start: int, stop: int) -> list[Anchors]:
        chosen = suspects[start:stop]
        columns = np.array([X[:, at] for at in chosen], np.float64)
        columns.sort()
        found = (
            _anchors(at, values, constants) for at, values in zip(chosen, columns, strict=True)
        )
        return [anchors for anchors in found if anchors]

    if not suspects:
        return ()
    size = max(min(4, len(suspects) // (2 * workers.threads)), 1, _VALUES_PER_TASK // len(X))
    parts = workers._replace(progress=False).over_ranges(find, len(suspects), size)
    return tuple(anchors for part in parts for anchors in part)


def widest_round_off(X: np.ndarray) -> float:
    """No two rows that differ by round-off alone are farther apart, under any metric but cosine."""
    return _LINKS[0] * largest_magnitude(X) * X.shape[1]


def _suspects(X: np.ndarray) -> list[int]:
    """The columns worth a sort: in a long table, those where a sample has close or equal values."""
    if len(X) > 8 * _SAMPLE_ROWS:
        # Rows are chosen by their bits, so that their order plays no part.
        hashes = np.einsum("ij->i", np.asarray(X, np.float64).view(np.uint64)) * _MIX
        sample = X[hashes < np.uint64(2**64 // len(X) * _SAMPLE_ROWS)]
        if len(sample) > _SAMPLE_ROWS // 2:
            sample = np.sort(np.array(sample.T, np.float64, order="C"))
            with np.errstate(invalid="ignore"):  # stray words are infinite
                apart = np.diff(sample) > _LINKS[0] * np.abs(sample).max(axis=1, keepdims=True)
            return np.flatnonzero(~apart.all(axis=1)).tolist()
    return list(range(X.shape[1]))


def snap(X: np.ndarray, round_off: RoundOff) -> np.ndarray:
    """The rows without their round-off: X itself, if that changes nothing."""
    out = X
    for column, values, reach in round_off:
        cells = X[:, column].astype(np.float64)
        nearest = values[(values[:-1] / 2 + values[1:] / 2).searchsorted(cells)]
        same = np.abs(cells - nearest) <= reach
        if len(values) == 1:  # a constant has no other scale, so allow for a trip through float32
            with np.errstate(over="ignore"):
                single = cells.astype(np.float32), nearest.astype(np.float32)
            same |= ((single[0] == nearest) | (single[1] == cells)) & (cells != 0) & (nearest != 0)
        same &= (cells != nearest) & ~(_is_whole(cells) & _is_whole(nearest))
        if same.any():
            out = np.array(X, np.float64, order="C") if out is X else out
            out[same, column] = nearest[same]
    return out


def _is_whole(values: np.ndarray) -> np.ndarray:
    return (values == np.rint(values)) & (np.abs(values) <= 2.0**53)


def _anchors(column: int, cells: np.ndarray, constants: bool) -> Anchors | None:
    cells = cells[: cells.searchsorted(np.inf)]  # gaps come last
    if not len(cells):
        return None
    size = max(-cells[0], cells[-1])
    if cells[0] == cells[-1]:
        return Anchors(column, cells[:1].copy(), 2.0**-40 * size) if constants else None
    gaps = np.diff(cells)
    close = np.flatnonzero((gaps <= _LINKS[0] * size) & (gaps > 0))
    if not len(close):
        return None
    if 64 * len(close) < np.count_nonzero(gaps) and gaps.all():
        # A long continuous column has chance pairs, but hardly any that are tight.
        around = np.maximum(gaps[close - 1], gaps[(close + 1) % len(gaps)])
        if not (gaps[close] <= _TIGHT * around).any():
            return None
    firsts = np.append(0, np.flatnonzero(gaps) + 1)
    values, ranks = cells[firsts], np.append(firsts, len(cells))
    gaps = np.diff(values)
    if values[-1] - values[0] <= _LINKS[0] * size and _is_constant(values, len(cells), size):
        width = values[-1] - values[0]
        middle = _shortest(cells[[(len(cells) - 1) // 2]], width)
        return Anchors(column, middle, max(4 * width, 2.0**-40 * size))
    # A few huge values must not set the size, so that of the bulk is tried as well.
    bulk = np.abs(cells[[len(cells) // 20, -1 - len(cells) // 20]]).max()
    tried = 0
    for link in np.outer([size, bulk] if bulk < size / 16 else [size], _LINKS).ravel():
        linked = gaps <= link
        if (count := np.count_nonzero(linked)) not in (0, tried, len(gaps)):
            tried = int(count)
            if merged := _merged(values, ranks, np.flatnonzero(~linked) + 1):
                return Anchors(column, *merged)
    return None


def _is_constant(values: np.ndarray, n_cells: int, size: float) -> bool:
    """Whether the values span the last bits alone, or are one value cut to ever fewer bits."""
    if len(values) > _FEW_VALUES or _is_whole(values).sum() > 1:
        return False
    gaps, bit = np.diff(values), _LAST_BITS * size
    is_cut = 4 * len(values) <= n_cells and gaps.min() <= bit and gaps.max() >= 8 * gaps.min()
    return bool(gaps.sum() <= 2 * bit or (is_cut and _are_few_bits(gaps)))


def _are_few_bits(gaps: np.ndarray) -> bool:
    """Arithmetic errs by small multiples of powers of two, which measurements seldom are."""
    return bool((np.frexp(gaps)[0] * 256 % 1 == 0).mean() >= 0.9)


def _merged(
    values: np.ndarray, ranks: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, float] | None:
    """The anchors and their reach, if the groups between the `cuts` are round-off."""
    starts, stops = np.append(0, cuts), np.append(cuts, len(values))
    widths, between = values[stops - 1] - values[starts], values[cuts] - values[cuts - 1]
    room = np.minimum(np.append(np.inf, between), np.append(between, np.inf))
    tight, rows = (widths > 0) & (widths <= _TIGHT * room), ranks[stops] - ranks[starts]
    if rows[tight].sum() < 0.9 * rows[widths > 0].sum():
        return None
    if np.add.reduceat(_is_whole(values).astype(np.int64), starts)[tight].max() > 1:
        return None
    group = np.repeat(np.arange(len(starts)), stops - starts)
    inner = np.diff(values)[tight[group[1:]] & (group[1:] == group[:-1])]
    width, size = float(widths[tight].max()), max(-values[0], values[-1])
    if not _is_round_off(tight, stops - starts, rows, inner, width, np.median(between), size):
        return None
    middles = values[ranks.searchsorted(ranks[starts] + (rows - 1) // 2, "right") - 1]
    middles = np.where(room > 100 * width, _shortest(middles, width), middles)
    single = tight | (widths == 0)
    return np.sort(np.append(middles[single], values[~single[group]])), 4 * width


def _is_round_off(
    tight: np.ndarray,
    distinct: np.ndarray,
    rows: np.ndarray,
    inner: np.ndarray,
    width: float,
    usual_gap: float,
    size: float,
) -> bool:
    """Whether the tight groups are many, or take few values that repeat.

    `distinct` and `rows` count each group's values and cells. `inner` holds the tight ones' gaps.
    """
    others = ~tight
    among_many = others.sum() >= max(_MANY_GROUPS, rows.sum() / 5) and rows[tight].max() > 2
    if (tight.sum() >= _MANY_GROUPS or among_many) and width <= _MINUTE * usual_gap:
        return True
    if distinct[tight].max() > _FEW_VALUES or rows[tight].sum() < 2 * distinct[tight].sum():
        return False
    if len(tight) < _MANY_GROUPS and width < 2.0**-64 * size:  # values beside a huge placeholder
        return False
    return _are_few_bits(inner) or (distinct[tight].max() <= 3 and width <= 4 * _LAST_BITS * size)


def _shortest(values: np.ndarray, width: float) -> np.ndarray:
    """Each value, or a shorter decimal within `width` of it, which is what it most likely was."""
    decimals = int(-np.log10(width)) - 2
    if abs(decimals) > 22:  # such powers of ten are inexact
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        short = np.round(values, decimals) + 0.0
    return np.where(np.abs(short - values) <= width, short, values)

"""Learns what is usual in each column, from all rows: a sample would miss rare values by luck."""

import numpy as np
from scipy.special import ndtr, ndtri

from fastoutlier._kernels.auto.scales import KNEE, KNOTS, RANK_WEIGHT, Scales
from fastoutlier._parallel import Workers

# Values differ by round-off alone within these shares of their size, or of the usual range.
_OF_SIZE, _OF_RANGE = 2.0**-49, 1e-9
_TAIL, _LEAST_TAIL = 0.005, 5
# The usual range ends within this many central 90% ranges, or frequent errors would stretch it.
_LONGEST_TAIL = 50
_CLIPPED, _SUMMARY_VALUES = 0.01, 4096
_LEAST_DEVIATION = 0.25
_VALUES_PER_TASK = 1 << 17


def learn_scales(
    cells: np.ndarray, is_category: np.ndarray, workers: Workers
) -> tuple[Scales, np.ndarray]:
    """The scales, and the share of each column's variance in normal scores that ties conceal."""

    def learn(start: int, stop: int) -> list[tuple]:
        columns = np.array(cells[:, start:stop].T, order="C")
        return [
            _learn_column(values[: 0 if skipped else None])
            for values, skipped in zip(columns, is_category[start:stop], strict=True)
        ]

    size = max(min(4, cells.shape[1] // (2 * workers.threads)), 1, _VALUES_PER_TASK // len(cells))
    learnt = [one for part in workers.over_ranges(learn, cells.shape[1], size) for one in part]
    *fields, concealed = (np.array(field, np.float64) for field in zip(*learnt, strict=True))
    return Scales(*fields), concealed


def _learn_column(values: np.ndarray) -> tuple:
    values.sort()
    values = values[: values.searchsorted(np.inf)]  # gaps come last
    knots, scores, n = np.full(KNOTS, np.inf), np.zeros(KNOTS), len(values)
    if not n:
        return knots, scores, scores, 0, np.inf, 0, 0, 1
    knots[0] = median = values[(n - 1) // 2]
    noise = _OF_SIZE * abs(median)
    if noise > 0.5 and abs(median) <= 2.0**53:  # whole numbers that differ are not round-off
        noise = 0.5
    if values[-1] - values[0] <= noise:
        return knots, scores, scores, median, 0, median - noise, median + noise, 1
    low, high = _usual_range(values, median, noise)
    noise += _OF_RANGE * (high - low)
    low, high = _usual_range(values, median, min(noise, (high - low) / 4))

    # Knots lie evenly in normal scores. Tied rows share the mean score of their stretch.
    reach = ndtri(1 - 0.5 / n)
    chosen = values[(n * ndtr(np.linspace(-reach, reach, KNOTS - 3))).astype(np.int64)]
    chosen = np.sort(np.append(chosen, [low, high]))
    chosen = chosen[np.diff(chosen, prepend=-np.inf) > noise]
    below = values.searchsorted(chosen - noise / 2) / n
    up_to = values.searchsorted(chosen + noise / 2, "right") / n
    up_to = np.maximum(up_to, below + 0.5 / n)  # a shortened range may end between rows
    means = (_density(below) - _density(up_to)) / (up_to - below)
    knots[: len(chosen)], scores[: len(chosen)], scores[len(chosen) :] = chosen, means, means[-1]
    moments = (_moment(below) - _moment(up_to)) + (up_to - below) * (1 - means**2)

    summary = values[np.linspace(0, n - 1, min(n, _SUMMARY_VALUES)).round().astype(np.int64)]
    summary = np.clip(summary, *_inner(values, int(np.ceil(_CLIPPED * n)))) - median
    deviation = 1.25 * np.abs(summary - summary.mean()).mean()
    # Where one value fills the column, that would blow the others up. Their rarity is the measure.
    ends = scores[[max(chosen.searchsorted(end, "right") - 1, 0) for end in (low, high)]]
    least = _LEAST_DEVIATION * (high - low) / max(ends[1] - ends[0], 1)
    deviation = max(deviation, least, 5e-324)
    offsets = np.clip(knots, low, high) - median
    scaled = RANK_WEIGHT * scores + (1 - RANK_WEIGHT) * KNEE * np.arcsinh(
        offsets / deviation / KNEE
    )
    return knots, scores, scaled, median, deviation, low, high, max(moments.sum(), 0)


def _usual_range(values: np.ndarray, median: float, noise: float) -> tuple[float, float]:
    """The central 99% of the sorted values that differ from the median, and the median itself."""
    first, after = (
        values.searchsorted(median - noise / 2),
        values.searchsorted(median + noise / 2, "right"),
    )
    n = len(values) - int(after - first)

    def ends(skipped: int) -> tuple[float, float]:
        low, high = (
            values[at if at < first else at + after - first] for at in (skipped, n - 1 - skipped)
        )
        return min(low, median), max(high, median)

    low, high = ends(max(int(_TAIL * n), min(_LEAST_TAIL, (n + 14) // 20)))
    inner_low, inner_high = ends((n + 14) // 20)
    longest = _LONGEST_TAIL * (inner_high - inner_low)
    return max(low, inner_low - longest), min(high, inner_high + longest)


def _inner(values: np.ndarray, skipped: int) -> np.ndarray:
    return np.sort(values[[skipped, -1 - skipped]])


def _density(share: np.ndarray) -> np.ndarray:
    """The normal density at the quantile `share`."""
    return np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi)


def _moment(share: np.ndarray) -> np.ndarray:
    return np.clip(ndtri(share), -40, 40) * _density(share)

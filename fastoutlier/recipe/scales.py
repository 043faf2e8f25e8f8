"""Learns what is usual in each column, from all rows: a sample would miss rare values by luck."""

from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from fastoutlier._kernels.auto.scales import KNOTS, Scales
from fastoutlier._parallel import Workers
from fastoutlier._sorted_columns import over_sorted_columns
from fastoutlier.recipe.bulk import bulk_of, is_group_of_a_label

# Values differ by round-off alone within these shares of their size, or of the usual range.
_OF_SIZE, _OF_RANGE = 2.0**-49, 1e-9
_TAIL, _LEAST_TAIL = 0.005, 5
_CLIPPED, _SUMMARY_VALUES = 0.01, 4096
_LEAST_DEVIATION = 0.25
# The weight of a value's normal score. The rest goes to its deviation.
_RANK_WEIGHT = 0.37
# A deviation keeps its size up to about here, and grows as its logarithm beyond.
_KNEE = 2.5
# A lead is shared by many from this share of the rows on, or from this many.
_MANY, _FEWEST_MANY = 0.0015, 6
# A constant shows no spread, so this many times its own size stand in for its range.
_CONSTANT_RANGE = 100.0
NO_UNIT = 1e300  # of an empty column
_NEAR_LEAD, _NEARLY_ZERO, _ALARM = 3.0, 0.05, 25.0
_BESIDE = np.array([[-3, -2, -1], [1, 2, 3]])
_BINS = 64


def learn_scales(
    numbers: np.ndarray, labels: np.ndarray, clean_history: bool, workers: Workers
) -> tuple[Scales, np.ndarray]:
    """The scales, and the share of each column's variance in normal scores that ties conceal."""

    def learn(at: int, values: np.ndarray) -> tuple:
        if not len(values):
            return [0.0], np.zeros((1, 2)), 0, NO_UNIT, 1, (0, 0)
        is_explained = partial(is_group_of_a_label, numbers[:, at], labels)
        bulk = values if clean_history else values[bulk_of(values, is_explained)]
        knots, heights, (low, high), unit, concealed = _learn_column(bulk)
        if values[-1] == high and len(knots) > 1:  # the next step of a counter, such as a month
            high += np.diff(knots).min() * (1 + 1e-9)
        return (
            knots,
            heights,
            (low, high),
            unit,
            concealed,
            _shared_leads(values, (low, high), unit),
        )

    width = numbers.shape[1]
    learnt = over_sorted_columns(learn, numbers, workers)
    knots, heights = np.full((width, KNOTS), np.inf), np.zeros((width, KNOTS, 2))
    (edges, shared, alarms), (units, concealed) = np.empty((3, width, 2)), np.empty((2, width))
    for at, column in enumerate(learnt):
        own, own_heights, edges[at], units[at], concealed[at], (shared[at], alarms[at]) = column
        knots[at, : len(own)] = own
        heights[at] = own_heights[np.minimum(np.arange(KNOTS), len(own) - 1)]
    return Scales(knots, heights, edges, units, shared, alarms, bins_of(knots)), concealed


def bins_of(knots: np.ndarray) -> np.ndarray:
    """A bin for each knot, or for each pair of them where they are many."""
    counts = np.isfinite(knots).sum(axis=1, keepdims=True)
    return (1 + (np.minimum(np.arange(KNOTS), counts - 1) >> (counts > _BINS))).astype(np.int32)


def _shared_leads(values: np.ndarray, edges: tuple[float, float], unit: float) -> np.ndarray:
    """The lead that many rows have, below and above, and the alarm for each."""
    many = max(int(_MANY * len(values)), _FEWEST_MANY)
    # A mean over several ranks, so that a growing group comes to count as many by degrees.
    ranks = np.minimum(np.arange(many, 4 * many), len(values) - 1)
    ends = np.array([values[ranks], values[-1 - ranks]])
    with np.errstate(over="ignore"):
        leads = np.array([edges[0] - ends[0], ends[1] - edges[1]]) / unit
    leads = leads.clip(0, 1e30) * (ranks < len(values) / 2)
    shared = np.expm1(np.log1p(leads).mean(axis=1))
    # A group near the bulk may be a cluster, unless it is one repeated value. Next to the
    # bulk, values in a far larger unit are a repeated zero.
    is_zero = np.abs(ends).max(axis=1) < _NEARLY_ZERO * np.abs(edges)
    is_placeholder = ((leads[:, 0] == leads[:, -1]) | is_zero) & (shared > 0)
    sureness = np.where(is_placeholder, shared, (shared - _NEAR_LEAD) / _NEAR_LEAD)
    return np.array([shared, _ALARM * sureness.clip(0, 1)])


def _learn_column(values: np.ndarray) -> tuple:
    """The knots, their heights, the edges, the unit and the concealed share, of sorted values."""
    n = len(values)
    median = values[(n - 1) // 2]
    noise = _OF_SIZE * abs(median)
    if noise > 0.5 and abs(median) <= 2.0**53:  # whole numbers that differ are not round-off
        noise = 0.5
    if values[-1] - values[0] <= noise:
        unit = _CONSTANT_RANGE * (abs(median) or 1)
        return [median], np.zeros((1, 2)), (median - noise, median + noise), unit, 1
    low, high = _usual_range(values, median, noise)
    noise += _OF_RANGE * (high - low)
    low, high = _usual_range(values, median, min(noise, (high - low) / 4))

    # Knots lie evenly in normal scores. Tied rows share the mean score of their stretch.
    reach = ndtri(1 - max(0.5 / n, _TAIL / 2))
    knots = values[(n * ndtr(np.linspace(-reach, reach, KNOTS - 3))).astype(np.int64)]
    knots = np.sort(np.append(knots.clip(low, high), [low, high]))
    knots = knots[np.diff(knots, prepend=-np.inf) > min(noise, (high - low) / 4)]
    below = values.searchsorted(knots - noise / 2) / n
    up_to = values.searchsorted(knots + noise / 2, "right") / n
    scores = (_density(below) - _density(up_to)) / (up_to - below)
    concealed = (_moment(below) - _moment(up_to)) + (up_to - below) * (1 - scores**2)

    summary = values[np.linspace(0, n - 1, min(n, _SUMMARY_VALUES)).round().astype(np.int64)]
    skipped = int(np.ceil(_CLIPPED * n))
    summary = np.clip(summary, *np.sort(values[[skipped, -1 - skipped]])) - median
    # Where one value fills the column, that would blow the others up. Their rarity is the measure.
    least = _LEAST_DEVIATION * (high - low) / max(scores[-1] - scores[0], 1)
    deviation = max(1.25 * np.abs(summary - summary.mean()).mean(), least, 5e-324)
    softened = _KNEE * np.arcsinh((knots - median) / deviation / _KNEE)
    positions = _RANK_WEIGHT * scores + (1 - _RANK_WEIGHT) * softened
    weights = np.diff((below + up_to)[:-1] / 2 + (below + up_to)[1:] / 2, prepend=0, append=2) / 2
    opened = positions + _gap_lengths((knots - low) / (high - low), scores)
    heights = np.column_stack([positions, opened])
    heights -= weights @ heights
    spreads = np.sqrt(weights @ heights**2)
    heights[:, 1] *= spreads[0] / spreads[1]
    # A few values say little about where the next one may lie.
    unit = (high - low) * (1 + 4 / (len(knots) - 1) ** 2)
    return knots, heights, (low, high), unit, max(concealed.sum(), 0)


def _gap_lengths(knots: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The empty stretches before each knot, which ranks would close up, as sums of logarithms."""
    steps, rises = np.diff(knots), np.diff(scores)
    slopes = steps / np.maximum(rises, 1e-12)
    around = slopes.take(np.arange(len(steps))[:, None, None] + _BESIDE, mode="clip")
    usual = np.sort(around)[:, :, 1].max(axis=1) * (1 + 8 * rises)  # by the looser side
    return np.append(0, np.log(np.maximum(steps / usual, 1)).cumsum())


def _usual_range(values: np.ndarray, median: float, noise: float) -> tuple[float, float]:
    """The central 99% of the sorted values that differ from the median, and the median itself."""
    first = values.searchsorted(median - noise / 2)
    after = values.searchsorted(median + noise / 2, "right")
    n = len(values) - int(after - first)
    skipped = max(int(_TAIL * n), min(_LEAST_TAIL, (n + 14) // 20))
    low, high = (
        values[at if at < first else at + after - first] for at in (skipped, n - 1 - skipped)
    )
    return min(low, median), max(high, median)


def _density(share: np.ndarray) -> np.ndarray:
    """The normal density at the quantile `share`."""
    return np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi)


def _moment(share: np.ndarray) -> np.ndarray:
    return np.clip(ndtri(share), -40, 40) * _density(share)

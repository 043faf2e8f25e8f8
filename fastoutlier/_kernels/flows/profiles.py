"""What is usual at a location: flow profiles, the traffic level and the alarm threshold."""

import numpy as np

from fastoutlier._kernels.jit import helper, kernel

MIN_SAME_WEEKDAY = 3
LEVEL_DAYS, _LASTING_DAYS = 9, 5
_MAD_TO_SPREAD = 1.4826
_CLIP = 3.0  # spreads
_BLOCK_VEHICLES = 50.0
_MIN_BLOCKS = 9
_MAX_QUARTILE_RATIO = 6.0
_TAIL_BEND = 0.05  # scores fall off a little more slowly than an exponential tail


@kernel
def select(values: np.ndarray, rank: int) -> float:
    """The value of this rank, from 0. Reorders `values` so that the smaller ones come before it."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot = values[rank]
        i, j = low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i += 1
                j -= 1
        if j < rank:
            low = i
        if rank < i:
            high = j
    return values[rank]


@kernel
def _median(values: np.ndarray) -> float:
    """The median of the values that are not NaN; there must be one."""
    known = np.empty(len(values))
    size = 0
    for value in values:
        known[size] = value
        size += not np.isnan(value)
    return 0.5 * (select(known[:size], size // 2) + select(known[:size], (size - 1) // 2))


@helper
def _order_rows(table: np.ndarray, upper: int, lower: int) -> None:
    """Swap two rows' values in the columns where the `upper` one is greater."""
    first, second = table[upper], table[lower]
    for column in range(len(first)):
        a, b = first[column], second[column]
        first[column] = a if a < b else b
        second[column] = b if a < b else a


@kernel
def _column_medians(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Over some `rows`, each column's median without NaN; NaN if that leaves nothing.

    Batcher's merge exchange has no branch on the data, so it sorts all columns at once in SIMD.
    """
    n_rows, n_columns = len(rows), values.shape[1]
    table = np.empty((n_rows, n_columns))
    sizes = np.zeros(n_columns, np.int64)
    for i in range(n_rows):
        source, target = values[rows[i]], table[i]
        for column in range(n_columns):
            known = not np.isnan(source[column])
            target[column] = source[column] if known else np.inf
            sizes[column] += known
    half = 1
    while 2 * half < n_rows:
        half *= 2
    bit = half
    while bit:
        reach, wanted, distance = half, 0, bit
        while distance:
            for i in range(n_rows - distance):
                if i & bit == wanted:
                    _order_rows(table, i, i + distance)
            reach, wanted, distance = reach // 2, bit, reach - bit
        bit //= 2
    medians = np.full(n_columns, np.nan)
    for column, size in enumerate(sizes):
        if size:
            medians[column] = 0.5 * (table[size // 2, column] + table[(size - 1) // 2, column])
    return medians


@kernel
def _weekday_offsets(
    residuals: np.ndarray, rows: np.ndarray, limit: float, noise: float, offsets: np.ndarray
) -> None:
    """How one weekday's `rows` differ from the rest at each step, less what chance explains."""
    medians = _column_medians(residuals, rows)
    signal = scatter = 0.0
    n_steps = n_values = 0
    for step, median in enumerate(medians):
        if not np.isnan(median):
            offsets[step] = median
            signal += median**2
            n_steps += 1
            for row in rows:
                if not np.isnan(residuals[row, step]):
                    scatter += min(abs(residuals[row, step] - median), limit) ** 2
                    n_values += 1
    variance = max(scatter / n_values * len(rows) / (len(rows) - 1), noise**2)
    chance = 2.0 * variance / len(rows) * n_steps
    kept = 1.0 - chance / signal if signal > chance else 0.0
    for step in range(len(offsets)):
        offsets[step] *= kept


@kernel
def fit_profiles(
    roots: np.ndarray, weekdays: np.ndarray, noise: float, profiles: np.ndarray
) -> float:
    """Fill (weekdays, steps) `profiles` with the usual value of (windows, steps) `roots`.

    Returns the variance about them. `noise` is the spread of pure counting noise.
    Overwrites `roots`; NaN is a missing step.
    """
    n_windows, n_steps = roots.shape
    rows = np.arange(n_windows)
    medians = _column_medians(roots, rows)
    residuals, distances = roots, np.empty(roots.shape)
    for i in range(n_windows):
        for step in range(n_steps):
            residuals[i, step] -= medians[step]
            distances[i, step] = abs(residuals[i, step])
    limit = _CLIP * max(_MAD_TO_SPREAD * _median(_column_medians(distances, rows)), noise)

    profiles[:] = 0.0
    for weekday in range(len(profiles)):
        n_rows = 0
        for i in range(n_windows):
            rows[n_rows] = i
            n_rows += weekdays[i] == weekday
        if MIN_SAME_WEEKDAY <= n_rows < n_windows:
            _weekday_offsets(residuals, rows[:n_rows], limit, noise, profiles[weekday])

    sizes, sums, squares = np.zeros(n_steps), np.zeros(n_steps), np.zeros(n_steps)
    for i in range(n_windows):
        offsets = profiles[weekdays[i]]
        for step in range(n_steps):
            residual = residuals[i, step] - offsets[step]
            known = not np.isnan(residual)
            clipped = min(max(residual, -limit), limit) if known else 0.0
            sizes[step] += known
            sums[step] += clipped
            squares[step] += clipped * clipped
    scatter = n_values = 0.0
    unseen_step = _median(medians)
    for step in range(n_steps):
        mean = sums[step] / max(sizes[step], 1.0)
        scatter += max(squares[step] - sums[step] * mean, 0.0)
        n_values += sizes[step]
        for weekday in range(len(profiles)):
            profiles[weekday, step] += medians[step] + mean if sizes[step] else unseen_step
    return scatter / n_values * n_windows / (n_windows - 1)


@kernel
def _ratios(observed: np.ndarray, usual: np.ndarray, level: float) -> np.ndarray:
    """The levels that windows show. Quiet ones are pooled until their ratio means something."""
    ratios = np.empty(len(observed))
    n_blocks = 0
    seen = expected = 0.0
    for w in range(len(observed)):
        seen += observed[w]
        expected += level * usual[w]
        if expected >= _BLOCK_VEHICLES:
            ratios[n_blocks] = level * (seen + 1.0) / (expected + 1.0)
            n_blocks += 1
            seen = expected = 0.0
    return ratios[:n_blocks]


@kernel
def updated_level(
    observed: np.ndarray, usual: np.ndarray, scores: np.ndarray, threshold: float, level: float
) -> float:
    """The median ratio of observed to usual flow, in LEVEL_DAYS of windows given oldest first.

    Alarms can take it out of the calm windows' middle two thirds only if each of the latest
    days agrees. With too little traffic, the level stays.
    """
    ratios = _ratios(observed, usual, level)
    if len(ratios) < _MIN_BLOCKS:
        return level
    calm_observed, calm_usual = observed.copy(), usual.copy()
    for w, score in enumerate(scores):
        if score > threshold:
            calm_observed[w] = calm_usual[w] = 0.0
    overall, calm, without = _median(ratios), _ratios(calm_observed, calm_usual, level), level
    if len(calm) >= _MIN_BLOCKS:
        if select(calm, len(calm) // 6) <= overall <= select(calm, 5 * len(calm) // 6):
            return overall
        without = _median(calm)
    middle, day = np.sqrt(overall * without), len(observed) // LEVEL_DAYS
    for first in range(len(observed) - _LASTING_DAYS * day, len(observed), day):
        excess = 0.0
        for w in range(first, first + day):
            excess += observed[w] - middle * usual[w]
        if excess * (overall - without) <= 0:
            return without
    return overall


@kernel
def tail_quantile(scores: np.ndarray, rate: float) -> float:
    """The score that a share `rate` of ordinary windows pass. Reorders the scores.

    The highest tenth may hold real events, so its tail is drawn on from the bulk.
    """
    if rate >= 0.1:
        return select(scores, int((1 - rate) * len(scores)))
    lower, upper = select(scores, 6 * len(scores) // 10), select(scores, 9 * len(scores) // 10)
    reach = np.log(0.1 / rate)
    return upper + (upper - lower) / np.log(4.0) * reach * (1 + _TAIL_BEND * reach)


@kernel
def upper_fence(scores: np.ndarray) -> float:
    """Tukey's upper fence on the logarithms of the scores. Reorders them."""
    lower = select(scores, len(scores) // 4)
    upper = select(scores, 3 * len(scores) // 4)
    # Empty nights score zero, which would put the fence at infinity.
    ratio = upper / lower if upper < _MAX_QUARTILE_RATIO * lower else _MAX_QUARTILE_RATIO
    return upper * ratio**1.5

"""What is usual at a location: flow profiles, the traffic level and the alarm threshold."""

import numpy as np

from fastoutlier._kernels.jit import kernel

MIN_SAME_WEEKDAY = 3
_MAD_TO_SPREAD = 1.4826
_CLIP = 3.0  # spreads
_BLOCK_VEHICLES = 50.0
_MIN_BLOCKS = 9
_MAX_QUARTILE_RATIO = 6.0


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
    """The median of the values that are not NaN, or NaN. Overwrites `values`."""
    size = 0
    for value in values:
        values[size] = value
        size += not np.isnan(value)
    if size == 0:
        return np.nan
    upper = select(values[:size], size // 2)
    if size % 2:
        return upper
    lower = values[0]
    for i in range(size // 2):
        lower = max(lower, values[i])
    return 0.5 * (lower + upper)


@kernel
def _weekday_offsets(
    residuals: np.ndarray, rows: np.ndarray, limit: float, noise: float, offsets: np.ndarray
) -> None:
    """How one weekday's `rows` differ from the rest at each step, less what chance explains."""
    column = np.empty(len(rows))
    signal = scatter = 0.0
    n_steps = n_values = 0
    for step in range(len(offsets)):
        for i in range(len(rows)):
            column[i] = residuals[rows[i], step]
        median = _median(column)
        if np.isnan(median):
            continue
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
    medians = np.empty(n_steps)
    scratch = np.empty(n_windows * n_steps)
    for step in range(n_steps):
        for i in range(n_windows):
            scratch[i] = roots[i, step]
        medians[step] = _median(scratch[:n_windows])
    for i in range(n_windows):
        for step in range(n_steps):
            roots[i, step] -= medians[step]
            scratch[i * n_steps + step] = abs(roots[i, step])
    limit = _CLIP * max(_MAD_TO_SPREAD * _median(scratch), noise)

    profiles[:] = 0.0
    rows = np.empty(n_windows, np.int64)
    for weekday in range(len(profiles)):
        n_rows = 0
        for i in range(n_windows):
            rows[n_rows] = i
            n_rows += weekdays[i] == weekday
        if MIN_SAME_WEEKDAY <= n_rows < n_windows:
            _weekday_offsets(roots, rows[:n_rows], limit, noise, profiles[weekday])

    for step in range(n_steps):
        scratch[step] = medians[step]
    unseen_step = _median(scratch[:n_steps])
    squares = 0.0
    n_values = 0
    for step in range(n_steps):
        total = 0.0
        size = 0
        for i in range(n_windows):
            if not np.isnan(roots[i, step]):
                scratch[size] = min(
                    max(roots[i, step] - profiles[weekdays[i], step], -limit), limit
                )
                total += scratch[size]
                size += 1
        for i in range(size):
            squares += (scratch[i] - total / size) ** 2
        n_values += size
        for weekday in range(len(profiles)):
            profiles[weekday, step] += medians[step] + total / size if size else unseen_step
    return squares / n_values * n_windows / (n_windows - 1)


@kernel
def updated_level(observed: np.ndarray, usual: np.ndarray, level: float) -> float:
    """The median ratio of observed to usual flow, in windows given oldest first.

    Quiet windows are pooled until their ratio means something. With too little traffic, the level
    stays.
    """
    ratios = np.empty(len(observed))
    n_blocks = 0
    seen = expected = 0.0
    for w in range(len(observed)):
        seen += observed[w]
        expected += level * usual[w]
        if expected >= _BLOCK_VEHICLES:
            ratios[n_blocks] = (seen + 1.0) / (expected + 1.0)
            n_blocks += 1
            seen = expected = 0.0
    return level * _median(ratios[:n_blocks]) if n_blocks >= _MIN_BLOCKS else level


@kernel
def upper_fence(scores: np.ndarray) -> float:
    """Tukey's upper fence on the logarithms of the scores. Reorders them."""
    lower = select(scores, len(scores) // 4)
    upper = select(scores, 3 * len(scores) // 4)
    # Empty nights score zero, which would put the fence at infinity.
    ratio = upper / lower if upper < _MAX_QUARTILE_RATIO * lower else _MAX_QUARTILE_RATIO
    return upper * ratio**1.5

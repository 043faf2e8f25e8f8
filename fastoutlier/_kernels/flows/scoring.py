"""Scores one location's windows in order, each against a library of earlier ones."""

from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.flows.histograms import (
    BINS,
    raw_divergence,
    raw_fdp,
    smoothed_divergence,
    smoothed_fdp,
)
from fastoutlier._kernels.flows.profiles import (
    MIN_SAME_WEEKDAY,
    fit_profiles,
    select,
    updated_level,
    upper_fence,
)
from fastoutlier._kernels.flows.windows import NEVER, Windows
from fastoutlier._kernels.jit import helper, kernel

DAY = 86_400_000_000
THRESHOLD_DAYS = 56
COVERAGE_DAYS = 7
STATUSES = ("normal", "anomaly", "warmup", "missing")
_NORMAL, _ANOMALY, _WARMUP, _MISSING = range(4)
_LEVEL_DAYS = 9
_MIN_LIBRARY = 2
_REFIT_SHARE = 3  # profiles are fitted anew once a third of the library is new
_MIN_SCORES = 8
_MAX_THRESHOLD = 8.0  # the divergence of a shift by four spreads
_NOISE_THRESHOLD = 3.0  # over the number of steps: what counting noise alone seldom passes


class Rules(NamedTuple):
    """The settings of FlowDetector that scoring needs."""

    window: int
    warmup: int
    n_neighbors: int  # 0 for a third of the library
    threshold: float  # NaN for automatic
    seasonal: bool
    smooth: bool
    adapt: bool


class History(NamedTuple):
    """All that is remembered of one location. Scalars are arrays of one element."""

    flows: np.ndarray  # (libraries, size, steps), a ring of past windows per library
    levels: np.ndarray  # (libraries, size), the traffic level when each was seen
    weekdays: np.ndarray  # (libraries, size)
    joined: np.ndarray  # (libraries, size), false for alarms
    n_stored: np.ndarray  # (libraries,)
    n_fitted: np.ndarray  # (libraries,), `n_stored` at the last fit; 0 asks for a new one
    profiles: np.ndarray  # (libraries, weekdays, steps), square roots of flow at level 1
    variances: np.ndarray  # (libraries,)
    spreads: np.ndarray  # (libraries,), pooled with the neighbouring times of day
    recent: np.ndarray  # (3, windows), a ring of score, observed flow and usual flow at level 1
    n_recent: np.ndarray
    coverage: np.ndarray  # (COVERAGE_DAYS,), each day's most steps in a window, today first
    day: np.ndarray
    warm_at: np.ndarray  # the local time at which the warm-up ends
    warmed: np.ndarray  # whether any row came after that
    level: np.ndarray
    threshold: np.ndarray
    largest_flow: np.ndarray


@helper
def _start_over(history: History, warm_at: int) -> None:
    history.n_stored[:] = 0
    history.n_fitted[:] = 0
    history.variances[:] = 0.0
    history.coverage[:] = 0
    history.n_recent[0] = 0
    history.day[0] = NEVER
    history.warm_at[0] = warm_at
    history.level[0] = 1.0
    history.largest_flow[0] = 0.0


@kernel
def _latest(ring: np.ndarray, n_written: int, wanted: int) -> np.ndarray:
    """A copy of the last `wanted` values written to a ring, oldest first."""
    values = np.empty(min(wanted, n_written))
    place = (n_written - len(values)) % len(ring)
    for i in range(len(values)):
        values[i] = ring[place]
        place = place + 1 if place + 1 < len(ring) else 0
    return values


@kernel
def _begin_day(history: History, rules: Rules) -> None:
    """Set the level and the threshold, which then hold for the day."""
    recent, n_recent, coverage = history.recent, history.n_recent[0], history.coverage
    if coverage[0]:
        for age in range(len(coverage) - 1, 0, -1):
            coverage[age] = coverage[age - 1]
        coverage[0] = 0
    span = _LEVEL_DAYS * (DAY // rules.window)
    if rules.adapt and n_recent >= span:
        observed, usual = _latest(recent[1], n_recent, span), _latest(recent[2], n_recent, span)
        history.level[0] = updated_level(observed, usual, history.level[0])

    threshold = rules.threshold
    if np.isnan(threshold):
        threshold = _MAX_THRESHOLD
        if n_recent >= _MIN_SCORES:
            threshold = upper_fence(_latest(recent[0], n_recent, recent.shape[1]))
        if rules.smooth:
            threshold = min(
                max(threshold, _NOISE_THRESHOLD / _usual_steps(history)), _MAX_THRESHOLD
            )
    history.threshold[0] = threshold


@helper
def _usual_steps(history: History) -> int:
    """How many steps a complete window has. A feed coarser than the step never fills them all."""
    most = 1
    for steps in history.coverage:
        most = max(most, steps)
    return most


@kernel
def _refit(history: History, library: int, members: np.ndarray) -> None:
    """Fit the library's profiles and spread to its members."""
    roots = np.empty((len(members), history.flows.shape[2]))
    weekdays = np.empty(len(members), np.int64)
    for i, member in enumerate(members):
        weekdays[i] = history.weekdays[library, member]
        flows, scale = history.flows[library, member], 1.0 / history.levels[library, member]
        for step in range(len(flows)):
            roots[i, step] = np.sqrt(flows[step] * scale)
    noise = 0.5 / np.sqrt(history.level[0])
    total = fit_profiles(roots, weekdays, noise, history.profiles[library])
    history.variances[library] = total
    history.n_fitted[library] = history.n_stored[library]

    weight = 1.0
    for shift in (-2, 2):  # weekday and weekend libraries alternate
        variance = history.variances[(library + shift) % len(history.variances)]
        if variance > 0.0:
            total += 0.5 * variance
            weight += 0.5
    history.spreads[library] = np.sqrt(total / weight)


@helper
def _accept_run(history: History, library: int, weekday: int, length: int) -> bool:
    """If the last `length` windows (of `weekday`, unless -1) were alarms, keep only them."""
    size, n_stored = history.joined.shape[1], history.n_stored[library]
    run = 0
    for age in range(min(n_stored, size)):
        slot = (n_stored - 1 - age) % size
        if weekday < 0 or history.weekdays[library, slot] == weekday:
            if run < length and history.joined[library, slot]:
                return False
            run += 1
    if run < length:
        return False
    for age in range(min(n_stored, size)):
        slot = (n_stored - 1 - age) % size
        if weekday < 0 or history.weekdays[library, slot] == weekday:
            history.joined[library, slot] = length > 0
            length -= 1
    history.n_fitted[library] = 0
    return True


@kernel
def _recover(history: History, rules: Rules, library: int, weekday: int) -> None:
    """Accept a change that has been flagged for over a week, or on one weekday three times."""
    a_week = (2 if library % 2 else 5) if rules.seasonal else 7 * (DAY // rules.window)
    length = min(a_week + 1, max(history.joined.shape[1] // 2, _MIN_LIBRARY))
    if not _accept_run(history, library, -1, length) and rules.seasonal:
        _accept_run(history, library, weekday, MIN_SAME_WEEKDAY)


@kernel
def _write_fdp(
    history: History,
    rules: Rules,
    library: int,
    flows: np.ndarray,
    weekday: int,
    level: float,
    fdp: np.ndarray,
) -> None:
    if rules.smooth:
        profile = history.profiles[library, weekday]
        smoothed_fdp(flows, profile, history.spreads[library], level, fdp)
    else:
        raw_fdp(flows, fdp)


@kernel
def _kth_divergence(
    rules: Rules, query: np.ndarray, fdps: np.ndarray, members: np.ndarray, n_bins: float
) -> float:
    divergences = np.empty(len(members))
    for i, member in enumerate(members):
        if rules.smooth:
            divergences[i] = smoothed_divergence(query, fdps[member])
        else:
            divergences[i] = raw_divergence(query, fdps[member], n_bins)
    k = min(rules.n_neighbors, len(members)) if rules.n_neighbors else (len(members) + 2) // 3
    return select(divergences, k - 1)


@helper
def _read_flows(totals: np.ndarray, exposures: np.ndarray, flows: np.ndarray) -> int:
    """Write the flow of each step that was at least half observed, else NaN; return how many."""
    n_steps = 0
    for step in range(len(flows)):
        present = exposures[step] >= 0.5
        flows[step] = totals[step] / exposures[step] if present else np.nan
        n_steps += present
    return n_steps


@kernel
def _list_members(history: History, library: int) -> np.ndarray:
    """The slots of the windows that have joined the library."""
    slots = np.empty(history.joined.shape[1], np.int64)
    n_members = 0
    for slot in range(min(history.n_stored[library], len(slots))):
        slots[n_members] = slot
        n_members += history.joined[library, slot]
    return slots[:n_members]


@helper
def _usual_flow(history: History, library: int, weekday: int, exposures: np.ndarray) -> float:
    """The mean flow at level 1 over the time observed."""
    total = 0.0
    for step in range(len(exposures)):
        root = history.profiles[library, weekday, step]
        total += exposures[step] * (root**2 + history.variances[library])
    return total


@helper
def _store(history: History, library: int, flows: np.ndarray, weekday: int, joins: bool) -> int:
    """Put a window in the library's ring, and return its slot."""
    slot = history.n_stored[library] % history.joined.shape[1]
    for step in range(len(flows)):
        history.flows[library, slot, step] = flows[step]
    history.levels[library, slot] = history.level[0]
    history.weekdays[library, slot] = weekday
    history.joined[library, slot] = joins
    history.n_stored[library] += 1
    return slot


@kernel
def score_windows(
    history: History, rules: Rules, windows: Windows, totals: np.ndarray, exposures: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's expected flow, score and index into STATUSES. Updates `history`."""
    n_libraries, size, n_steps = history.flows.shape
    expected = np.full(len(totals), np.nan)
    scores = np.full(len(totals), np.nan)
    statuses = np.full(len(totals), _MISSING, np.int8)
    flows = np.empty(n_steps, np.float32)
    # FDPs follow from the history, so they are built on first use and not kept between calls.
    fdps = np.empty((n_libraries, size, 2, BINS if rules.smooth else n_steps + 1))
    query = np.empty(fdps.shape[2:])
    built = np.zeros(n_libraries, np.bool_)

    for w in range(len(totals)):
        local = windows.local_starts[w]
        if windows.resumed[w] and not history.warmed[0]:
            _start_over(history, local + rules.warmup)
        day = local // DAY
        if day != history.day[0]:
            history.day[0] = day
            _begin_day(history, rules)
        n_present = _read_flows(totals[w], exposures[w], flows)
        history.coverage[0] = max(history.coverage[0], n_present)
        if 2 * n_present < _usual_steps(history):
            continue
        for flow in flows:
            if flow > history.largest_flow[0]:
                history.largest_flow[0] = flow
            history.warmed[0] |= flow > 0 and local >= history.warm_at[0]

        weekday = (day + 3) % 7 if rules.seasonal else 0  # Monday is 0
        library = 2 * (local % DAY // rules.window) + (weekday >= 5) if rules.seasonal else 0
        members = _list_members(history, library)
        statuses[w] = _WARMUP
        if len(members) < _MIN_LIBRARY:
            history.n_fitted[library] = 0
            _store(history, library, flows, weekday, True)
            continue

        n_new = history.n_stored[library] - history.n_fitted[library]
        if _REFIT_SHARE * n_new >= len(members):
            _refit(history, library, members)
            built[library] = False
        if not built[library]:
            built[library] = True
            for slot in members:
                past = history.flows[library, slot]
                past_weekday, level = history.weekdays[library, slot], history.levels[library, slot]
                _write_fdp(history, rules, library, past, past_weekday, level, fdps[library, slot])
        _write_fdp(history, rules, library, flows, weekday, history.level[0], query)
        n_bins = np.rint(history.largest_flow[0]) + 1.0
        score = _kth_divergence(rules, query, fdps[library], members, n_bins)

        usual = _usual_flow(history, library, weekday, exposures[w])
        place = history.n_recent[0] % history.recent.shape[1]
        history.recent[0, place] = score
        history.recent[1, place] = totals[w].sum()
        history.recent[2, place] = usual
        history.n_recent[0] += 1
        if local >= history.warm_at[0]:
            expected[w], scores[w] = history.level[0] * usual, score
            statuses[w] = _ANOMALY if score > history.threshold[0] else _NORMAL

        if statuses[w] != _ANOMALY:
            slot = _store(history, library, flows, weekday, True)
            for b in range(query.shape[1]):
                fdps[library, slot, 0, b], fdps[library, slot, 1, b] = query[0, b], query[1, b]
        elif rules.adapt:
            _store(history, library, flows, weekday, False)
            _recover(history, rules, library, weekday)
    return expected, scores, statuses

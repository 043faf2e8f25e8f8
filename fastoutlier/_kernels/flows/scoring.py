"""Scores one location's windows in order, each against a library of earlier ones."""

import numpy as np

from fastoutlier._kernels.bits import popcount
from fastoutlier._kernels.flows.faults import (
    ends_dead_start,
    hide_stuck_steps,
    is_stuck,
)
from fastoutlier._kernels.flows.histograms import (
    BINS,
    raw_divergence,
    raw_fdp,
    smoothed_divergence,
    smoothed_fdp,
)
from fastoutlier._kernels.flows.history import (
    DAY,
    History,
    Rules,
    accept_run,
    latest,
    list_members,
    start_over,
    store,
    usual_flow,
    usual_steps,
)
from fastoutlier._kernels.flows.intervals import follow_interval, own_share
from fastoutlier._kernels.flows.profiles import (
    LEVEL_DAYS,
    MIN_SAME_WEEKDAY,
    fit_profiles,
    select,
    tail_quantile,
    updated_level,
    upper_fence,
)
from fastoutlier._kernels.flows.windows import NEVER, Windows
from fastoutlier._kernels.jit import helper, kernel

STATUSES = ("normal", "anomaly", "warmup", "missing", "stuck")
_NORMAL, _ANOMALY, _WARMUP, _MISSING, _STUCK = range(5)
_MIN_LIBRARY = 2
_REFIT_SHARE = 3  # profiles are fitted anew once a third of the library is new
_MIN_SCORES = 8
_MAX_THRESHOLD = 8.0  # the divergence of a shift by four spreads
_NOISE_THRESHOLD = 3.0  # over the number of steps: what counting noise alone seldom passes
_LEAST_THRESHOLD = 1e-3  # keeps round-off from raising alarms where nearly all scores are zero


@kernel
def _begin_day(history: History, rules: Rules) -> None:
    """Set the level and the threshold, which then hold for the day."""
    recent, n_recent, coverage = history.recent, history.n_recent[0], history.coverage
    if coverage[0]:
        for age in range(len(coverage) - 1, 0, -1):
            coverage[age] = coverage[age - 1]
        coverage[0] = 0
    span = LEVEL_DAYS * (DAY // rules.window)
    if rules.adapt and n_recent >= span:
        observed, usual = latest(recent[1], n_recent, span), latest(recent[2], n_recent, span)
        scores, threshold = latest(recent[0], n_recent, span), history.threshold[0]
        history.level[0] = updated_level(observed, usual, scores, threshold, history.level[0])

    history.threshold[0] = rules.threshold
    if np.isnan(rules.threshold):
        threshold, least = _MAX_THRESHOLD, _NOISE_THRESHOLD / usual_steps(history)
        if n_recent >= _MIN_SCORES:
            if np.isnan(rules.alarm_rate):
                threshold = upper_fence(latest(recent[0], n_recent, recent.shape[1]))
            else:
                # A location's first scores run high, as its libraries are still small.
                scores = latest(recent[0], n_recent, min(recent.shape[1], n_recent // 3 + 4))
                threshold, least = tail_quantile(scores, rules.alarm_rate), _LEAST_THRESHOLD
        if rules.smooth:
            threshold = min(max(threshold, least), _MAX_THRESHOLD)
        history.threshold[0] = threshold


@helper
def _kind_of_day(rules: Rules, day: int) -> tuple[int, int]:
    """The weekday from Monday, and 1 on a day off. A holiday counts as the weekend's last day."""
    weekday, holidays = (day + 3) % 7, rules.holidays
    if rules.weekend >> weekday & 1:
        return weekday, 1
    for holiday in holidays:
        if holiday == day:
            for last in range(7):
                if rules.weekend >> last & 1 and not rules.weekend >> (last + 1) % 7 & 1:
                    weekday = last
            return weekday, 1
    return weekday, 0


@kernel
def _refit(history: History, rules: Rules, library: int, members: np.ndarray) -> None:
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
    variance = total / weight
    if rules.smooth:
        # An event that recurs at one time of day would else widen its own yardstick.
        fitted, n_fitted = np.empty(len(history.variances)), 0
        for other in history.variances:
            fitted[n_fitted] = other
            n_fitted += other > 0.0
        if n_fitted:
            variance = np.sqrt(variance * select(fitted[:n_fitted], n_fitted // 2))
    history.spreads[library] = np.sqrt(variance)


@kernel
def _recover(history: History, rules: Rules, library: int, weekday: int) -> None:
    """Accept a change that has been flagged for over a week, or on one weekday three times."""
    days_off = popcount(rules.weekend)
    a_week = days_off if library % 2 else 7 - days_off
    a_week = a_week if rules.seasonal else 7 * (DAY // rules.window)
    length = min(max(a_week, _MIN_LIBRARY) + 1, max(history.joined.shape[1] // 2, _MIN_LIBRARY))
    if not accept_run(history, library, -1, length) and rules.seasonal:
        accept_run(history, library, weekday, MIN_SAME_WEEKDAY)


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
    share = 2 if rules.smooth else 3
    k = min(rules.n_neighbors or -(-len(members) // share), len(members))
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
def score_windows(
    history: History, rules: Rules, windows: Windows, totals: np.ndarray, exposures: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each window's expected flow, score and index into STATUSES. Updates `history`."""
    n_libraries, size, n_steps = history.flows.shape
    expected = np.full(len(totals), np.nan)
    scores = np.full(len(totals), np.nan)
    statuses = np.full(len(totals), _MISSING, np.int8)
    flows, spare = np.empty(n_steps, np.float32), np.empty((2, n_steps))
    # FDPs follow from the history, so they are built on first use and not kept between calls.
    fdps = np.empty((n_libraries, size, 2, BINS if rules.smooth else n_steps + 1))
    query = np.empty(fdps.shape[2:])
    built = np.zeros(n_libraries, np.bool_)
    known_day, weekday, day_off = NEVER, 0, 0

    for w in range(len(totals)):
        local = windows.local_starts[w]
        if windows.resumed[w] and not history.warmed[0]:
            start_over(history, local + rules.warmup)
        day = local // DAY
        if day != history.day[0]:
            history.day[0] = day
            _begin_day(history, rules)
        if rules.seasonal and day != known_day:
            known_day, (weekday, day_off) = day, _kind_of_day(rules, day)
        library = 2 * (local % DAY // rules.window) + day_off if rules.seasonal else 0
        before, history.before[0] = history.before[0], 0.0

        share = own_share(history, library, weekday, totals[w], exposures[w])
        hide_stuck_steps(history, totals[w], exposures[w])
        copies = follow_interval(history, library, weekday, totals[w], exposures[w], spare)
        n_present = _read_flows(totals[w], exposures[w], flows)
        history.coverage[0] = max(history.coverage[0], n_present)
        if 2 * n_present < usual_steps(history):
            continue
        if ends_dead_start(history, rules, flows):
            start_over(history, max(history.warm_at[0], local + min(rules.warmup, 7 * DAY)))
            built[:] = False
        usual = np.nan
        if history.n_fitted[library]:
            usual = history.level[0] * usual_flow(history, library, weekday, exposures[w])
        if is_stuck(history, rules, library, flows, copies, totals[w].sum() - usual):
            expected[w], statuses[w] = usual / share, _STUCK
            continue
        for flow in flows:
            if flow > history.largest_flow[0]:
                history.largest_flow[0] = flow
            history.warmed[0] |= flow > 0 and local >= history.warm_at[0]

        members = list_members(history, library)
        statuses[w] = _WARMUP
        if len(members) < _MIN_LIBRARY:
            history.n_fitted[library] = 0
            store(history, library, flows, weekday, True)
            continue

        n_new = history.n_stored[library] - history.n_fitted[library]
        if _REFIT_SHARE * n_new >= len(members):
            _refit(history, rules, library, members)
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
        history.before[0] = score
        if rules.smooth and before and not windows.resumed[w]:
            # The cap keeps a large event from flagging the ordinary window after it.
            score = (2 * score + min(before, 1.5 * history.threshold[0])) / 3

        usual = usual_flow(history, library, weekday, exposures[w])
        place = history.n_recent[0] % history.recent.shape[1]
        history.recent[0, place] = score
        history.recent[1, place] = totals[w].sum()
        history.recent[2, place] = usual
        history.n_recent[0] += 1
        if local >= history.warm_at[0]:
            expected[w], scores[w] = history.level[0] * usual / share, score
            statuses[w] = _ANOMALY if score > history.threshold[0] else _NORMAL

        if statuses[w] != _ANOMALY:
            slot = store(history, library, flows, weekday, True)
            for b in range(query.shape[1]):
                fdps[library, slot, 0, b], fdps[library, slot, 1, b] = query[0, b], query[1, b]
        elif rules.adapt:
            store(history, library, flows, weekday, False)
            _recover(history, rules, library, weekday)
    return expected, scores, statuses

"""Slow references for the flow functions, written from the manual's definitions."""

import math
import statistics
import warnings
from collections import defaultdict
from types import SimpleNamespace

import numpy as np


def divergences(queries, library, smoothing=1e-6, symmetric=False):
    def smooth(rows):
        rows = np.asarray(rows, float)
        return (rows / rows.sum(1, keepdims=True) + smoothing) / (1 + smoothing * rows.shape[1])

    p, q = smooth(queries)[:, None], smooth(library)[None]
    forward, backward = (p * np.log(p / q)).sum(2), (q * np.log(q / p)).sum(2)
    return (forward + backward) / 2 if symmetric else forward


def knnfs(library, stream, k, threshold, symmetric=False):
    library, scores = list(library), []
    for row in stream:
        scores.append(np.sort(divergences([row], library, symmetric=symmetric)[0])[k - 1])
        if scores[-1] <= threshold:
            library.append(row)
    return np.array(scores), len(library)


def raw_scores(windows, k, threshold, n_warmup):
    """The paper's algorithm on (windows, steps) whole counts, with a single library."""
    library, scores = list(windows[:n_warmup]), []
    for w in range(n_warmup, len(windows)):
        n_bins = windows[: w + 1].max() + 1
        histograms = [np.bincount(flows, minlength=n_bins) for flows in [windows[w], *library]]
        scores.append(np.sort(divergences(histograms[:1], histograms[1:])[0])[k - 1])
        if scores[-1] <= threshold:
            library.append(windows[w])
    return np.array(scores)


def _fit(members, level):
    """Profiles by weekday, and the variance about them."""
    roots = np.array([np.sqrt(m.flows / m.level) for m in members])
    weekdays = np.array([m.weekday for m in members])
    noise = 0.5 / math.sqrt(level)
    medians = np.nanmedian(roots, axis=0)
    residuals = roots - medians
    limit = 3 * max(1.4826 * np.nanmedian(np.nanmedian(abs(residuals), axis=0)), noise)
    offsets = np.zeros((7, roots.shape[1]))
    for weekday in range(7):
        own = residuals[weekdays == weekday]
        n = len(own)
        if 3 <= n < len(members):
            offset = np.nanmedian(own, axis=0)
            variance = np.nanmean(np.minimum(abs(own - offset), limit) ** 2) * n / (n - 1)
            chance, signal = 2 * max(variance, noise**2) / n, np.nanmean(offset**2)
            offsets[weekday] = np.nan_to_num(offset) * (1 - chance / max(signal, chance))
    clipped = np.clip(residuals - offsets[weekdays], -limit, limit)
    means = np.nanmean(clipped, axis=0)
    variance = np.nanmean((clipped - means) ** 2) * len(members) / (len(members) - 1)
    return offsets + np.nan_to_num(medians + means, nan=np.nanmedian(medians)), variance


def _fdp(window, library):
    scale = max(library.spread * math.sqrt(window.level), 0.5)
    usual = math.sqrt(window.level) * library.profiles[window.weekday]
    deviations = ((np.sqrt(window.flows) - usual) / scale)[~np.isnan(window.flows)]
    squeezed = deviations / np.sqrt(1 + (deviations / 8) ** 2)
    centres = np.arange(-10, 10.1, 0.5)
    histogram = np.maximum(0, 1 - 2 * abs(squeezed[:, None] - centres)).mean(0)
    kernel = np.exp(-0.5 * (centres[:, None] - centres) ** 2)
    return histogram @ (kernel / kernel.sum(1, keepdims=True))


def _level(recent, level):
    ratios, seen, expected = [], 0, 0
    for window in recent:
        seen, expected = seen + np.nansum(window.flows), expected + level * window.usual
        if expected >= 50:
            ratios.append((seen + 1) / (expected + 1))
            seen = expected = 0
    return level * np.median(ratios) if len(ratios) >= 9 else level


def _threshold(scores, n_steps):
    if len(scores) < 8:
        return 8
    scores = sorted(scores)
    lower, upper = scores[len(scores) // 4], scores[3 * len(scores) // 4]
    return np.clip(upper * (min(upper / lower, 6) if lower else 6) ** 1.5, 3 / n_steps, 8)


def _accept(library, group, length):
    if len(group) < length or any(window.joined for window in group[-length:]):
        return False
    for i, window in enumerate(group):
        window.joined = i >= len(group) - length
    library.n_new = math.inf
    return True


def default_scores(days, warmup_days, size, context):
    """(expected, score, is anomalous) per window of (days, windows, steps) flows from a Monday.

    The first window, and some window of each week, must be complete.
    """
    _, per_day, n_steps = days.shape
    libraries = defaultdict(lambda: SimpleNamespace(windows=[], n_new=math.inf, variance=0))
    results = np.full((*days.shape[:2], 3), np.nan)
    recent, level, divergence = [], 1.0, 0
    for day, slot in np.ndindex(days.shape[:2]):
        if slot == 0:
            level = _level(recent[-9 * per_day :], level) if len(recent) >= 9 * per_day else level
            threshold = _threshold([w.score for w in recent[-56 * per_day :]], n_steps)
        window = SimpleNamespace(flows=days[day, slot], level=level, weekday=day % 7, joined=True)
        before, divergence = divergence, 0
        present = ~np.isnan(window.flows)
        if present.mean() < 0.5:
            continue
        weekend = window.weekday >= 5
        library = libraries[weekend, slot]
        members = [w for w in library.windows if w.joined]
        if len(members) >= 2:
            if library.n_new >= len(members) / 3:
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    library.profiles, library.variance = _fit(members, level)
                sides = [libraries[weekend, (slot + s) % per_day].variance for s in (-1, 1)]
                weights = [1] + [0.5 * (variance > 0) for variance in sides]
                pooled = np.average([library.variance, *sides], weights=weights)
                fitted = [other.variance for other in libraries.values() if other.variance > 0]
                if context and fitted:
                    pooled = math.sqrt(pooled * statistics.median_high(fitted))
                library.spread = pooled**0.5
                library.n_new = 0
            fdps = [_fdp(w, library) for w in [window, *members]]
            distances = np.sort(divergences(fdps[:1], fdps[1:], 0, True)[0])
            window.score = divergence = distances[math.ceil(len(members) / (3 - context)) - 1]
            if context and before:
                window.score = (2 * divergence + min(before, 1.5 * threshold)) / 3
            usual = library.profiles[window.weekday] ** 2 + library.variance
            window.usual = usual[present].sum()
            recent.append(window)
            if day >= warmup_days:
                window.joined = window.score <= threshold
                results[day, slot] = level * window.usual, window.score, not window.joined
        library.windows = [*library.windows, window][-size:]
        library.n_new += 1
        if not _accept(library, library.windows, 3 if weekend else 6):
            _accept(library, [w for w in library.windows if w.weekday == window.weekday], 3)
    return results.reshape(-1, 3).T

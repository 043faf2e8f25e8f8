"""Pictures of scores, outliers, cliques and traffic. Needs the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull, QhullError
from sklearn.pipeline import Pipeline

from fastoutlier._validation import check_count, check_rows, column_names
from fastoutlier.detectors.base import Detector
from fastoutlier.detectors.table_detector import TableDetector
from fastoutlier.detectors.thresholds import check_threshold_settings
from fastoutlier.tables.drawing import drawable
from fastoutlier.tables.encoder import encode_training_array, encode_training_table

try:
    from matplotlib import dates, ticker
    from matplotlib.axes import Axes
    from matplotlib.collections import PolyCollection
except ImportError as error:
    raise ImportError(
        'Plots need matplotlib: run pip install matplotlib, or pip install ".[plot]" in a clone.'
    ) from error

_INLIER, _OUTLIER, _GUIDE, _CLIQUE = "#4878a8", "#d1412c", "#555555", "#3a9a6e"
_MOST_POINTS = 20_000


def plot_scores(scores: Any, threshold: float | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of outlier scores against the threshold.

    `scores` is a fitted detector, or an array in which NaN means no score.
    """
    if hasattr(scores, "fit"):
        fitted = _fitted(scores)
        scores = fitted.outlier_scores_
        threshold = fitted.threshold_ if threshold is None else threshold
    check_threshold_settings(threshold, "auto")
    scores = np.asarray(scores, float)
    if scores.ndim != 1 or np.isinf(scores).any():
        raise ValueError("scores must be a fitted detector, or one finite score for each row.")
    scores, ax = scores[~np.isnan(scores)], _axes(ax)
    span = np.append(scores, [] if threshold is None else threshold)
    positive = span[span > 0]
    if len(positive) and span.min() >= 0 and positive.max() > 30 * np.median(positive):
        # Ratios have a long tail. The scale turns linear near zero, which copies can score.
        if span.min() == 0:
            ax.set_xscale("symlog", linthresh=float(np.quantile(positive, 0.05)), linscale=0.3)
        else:
            ax.set_xscale("log")
    scale = ax.xaxis.get_transform()
    edges = np.histogram_bin_edges(scale.transform(span), 60)
    if threshold is not None:  # put an edge on it, so that no bar has both colours
        step = edges[1] - edges[0]
        shift = (scale.transform(np.array([threshold]))[0] - edges[0]) % step
        edges = np.append(edges[0] - step, edges) + shift
    edges = scale.inverted().transform(edges)
    scores = np.clip(scores, edges[0], edges[-1])
    flagged = scores > (np.inf if threshold is None else threshold)
    inliers, outliers = (np.histogram(scores[part], edges)[0] for part in (~flagged, flagged))
    label = f"{inliers.sum():,} inliers"
    if threshold is not None:
        total = inliers + outliers
        ax.stairs(total, edges, fill=True, color=_OUTLIER, label=f"{outliers.sum():,} outliers")
    ax.stairs(inliers, edges, fill=True, color=_INLIER, label=label)
    ax.set_ylim(0.7, 2 * max(5, (inliers + outliers).max()))
    ax.set(yscale="log", xlabel="outlier score", ylabel="rows")
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.0f}"))
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())
    if threshold is not None:
        ax.axvline(threshold, color=_GUIDE, linestyle="--", label=f"threshold {threshold:.3g}")
        ax.legend(loc="upper right")
    return ax


def plot_outliers(
    X: Any, labels: Any, *, names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """The rows in two dimensions, with the outliers marked.

    `labels` is a detector fitted on X, or -1 (or True) for each outlier. More than two columns
    are projected on their first two principal axes. At most 20,000 rows of each kind are drawn.
    X may hold text and gaps, which are encoded and filled as `TableModel` does it.
    """
    return _draw_points(*_view(X, labels, names, ax))


def plot_cliques(
    X: Any,
    detector: Any,
    *,
    limit: int = 2_000,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The view of `plot_outliers`, over the hulls of a fitted PCOD's first `limit` cliques.

    Only cliques of `min_clique_size` rows or more are drawn, so an outlier is in none.
    """
    if not hasattr(detector := _fitted(detector), "cliques"):
        raise TypeError(f"plot_cliques needs a fitted PCOD, not {type(detector).__name__}.")
    ax, plane, flagged = _view(X, detector, names, ax)
    cliques = detector.cliques(detector.min_clique_size_, check_count("limit", limit) + 1)
    hulls = [_hull(plane[clique]) for clique in cliques]
    label = f"first {limit:,} cliques" if len(hulls) > limit else f"{len(hulls):,} cliques"
    style: dict[str, Any] = {
        "facecolors": [(_CLIQUE, 0.06)],
        "edgecolors": [(_CLIQUE, 0.45)],
        "linewidths": 0.6,
    }
    ax.add_collection(PolyCollection(hulls[:limit], label=label, **style))
    return _draw_points(ax, plane, flagged)


def plot_flows(windows: pd.DataFrame, location: Any = None, *, ax: Axes | None = None) -> Axes:
    """Observed and expected flow over time at one location, with its incidents shaded.

    `windows` is a result of FlowDetector, or any part of one.
    """
    from fastoutlier.flows.alarms import incidents

    events = incidents(windows)
    windows = windows.drop_duplicates(["location", "start"], keep="last")
    if location is not None:
        windows, events = (part[part["location"] == location] for part in (windows, events))
        if windows.empty:
            raise ValueError(f"There are no windows at location {location!r}.")
    elif (n_locations := windows["location"].nunique()) > 1:
        raise ValueError(f"The windows cover {n_locations:,} locations. Choose one with location=.")
    windows, ax = windows.sort_values("start"), _axes(ax)
    starts, ends = _clock_times(windows["start"]), _clock_times(windows["end"])
    middles = starts + (ends - starts) / 2
    breaks = np.flatnonzero(starts[1:] > ends[:-1]) + 1  # no line across a gap in the feed
    width = 1.3 if len(windows) < 1_000 else 0.5
    for name, colour in ("expected", "#b0b0b0"), ("observed", _INLIER):
        flow = np.insert(windows[name].to_numpy(float), breaks, np.nan)
        times = np.insert(middles, breaks, middles[breaks])
        ax.plot(times, flow, color=colour, linewidth=width * (1 + (name == "expected")), label=name)
    spans = zip(_clock_times(events["start"]), _clock_times(events["end"]), strict=True)
    bars = [(start, end - start) for start, end in spans]
    shade: dict[str, Any] = {
        "transform": ax.get_xaxis_transform(),
        "color": _OUTLIER,
        "alpha": 0.18,
    }
    ax.broken_barh(bars, (0, 1), linewidth=0, label="incident", **shade)
    alarms = (windows["status"] == "anomaly").to_numpy()
    ax.plot(
        middles[alarms], windows["observed"][alarms], ".", color=_OUTLIER, markersize=4 * width + 1
    )
    ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
    ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    ax.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:,.10g}"))
    ax.set(ylabel="flow per window", ylim=(0, None), xmargin=0)
    if location is not None:
        ax.set_title(str(location), loc="left", parse_math=False)
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False, borderaxespad=0)
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _fitted(detector: Any) -> Any:
    while isinstance(detector, Pipeline):
        detector = detector[-1]
    if not isinstance(detector, Detector):
        raise TypeError(f"Expected a fastoutlier detector, not {type(detector).__name__}.")
    if not hasattr(detector, "outlier_scores_"):
        raise ValueError(f"This {type(detector).__name__} is not fitted yet. Call fit first.")
    return detector


def _flags(labels: Any, n_rows: int) -> np.ndarray:
    labels = np.asarray(_fitted(labels).labels_ if hasattr(labels, "fit") else labels)
    if labels.shape != (n_rows,):
        raise ValueError(f"X has {n_rows:,} rows, but there are {labels.size:,} labels.")
    if labels.dtype != bool and not np.isin(labels, (-1, 1)).all():
        raise ValueError("labels must be -1 and +1, or True for outliers.")
    return labels if labels.dtype == bool else labels == -1


def _some(chosen: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(chosen)
    if len(rows) <= _MOST_POINTS:
        return rows
    return np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)


def _numbers(X: Any, labels: Any) -> tuple[np.ndarray, Any]:
    """X as finite numbers, and their names if they have any."""
    if isinstance(labels, TableDetector) and not _fitted(labels)._state.encoding.is_plain:
        table = labels._encode(X)  # only the columns that the model used
    else:
        with suppress(TypeError, ValueError):  # text or gaps; any other fault shows again below
            return check_rows(X), column_names(X)
        table = encode_training_table(X, dates=False) or encode_training_array(
            check_rows(X, gaps=True)
        )
    rows, names = drawable(table.encoding, table.cells)
    return rows, names or [f"feature {at}" for at in range(rows.shape[1])]


def _view(X: Any, labels: Any, names: Any, ax: Axes | None) -> tuple[Axes, np.ndarray, np.ndarray]:
    """Named axes, two coordinates for each row, and which rows are outliers."""
    (rows, own_names), ax = _numbers(X, labels), _axes(ax)
    flagged, names = _flags(labels, len(rows)), own_names if names is None else names
    names = [f"column {at}" for at in range(rows.shape[1])] if names is None else list(names)
    if len(names) < rows.shape[1] <= 2:
        raise ValueError(f"X has {rows.shape[1]} columns, but names has {len(names)}.")
    if rows.shape[1] == 1:
        plane, names = np.column_stack([np.arange(len(rows)), rows]), ["row", *names]
    elif rows.shape[1] == 2:
        plane = rows.astype(float)
    else:
        from sklearn.utils.extmath import randomized_svd

        # The inliers set the axes, so that one far row cannot flatten the picture.
        sample = rows[_some(~flagged if (~flagged).sum() > 2 else np.ones_like(flagged))]
        centre = sample.mean(axis=0, dtype=float)
        axes = np.zeros((2, rows.shape[1]))
        found = randomized_svd(sample - centre, 2, random_state=0)[2]
        axes[: len(found)] = found
        plane, names = rows @ axes.T - centre @ axes.T, ["principal axis 1", "principal axis 2"]
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)
    return ax, plane, flagged


def _draw_points(ax: Axes, plane: np.ndarray, flagged: np.ndarray) -> Axes:
    x, y = plane[_some(~flagged)].T
    size, many = float(np.clip(8_000 / len(plane), 3, 14)), len(plane) > 5_000
    ax.scatter(x, y, size, _INLIER, alpha=0.6, linewidths=0, label="inliers", rasterized=many)
    x, y = plane[_some(flagged)].T
    size = float(np.clip(8_000 / max(1, len(x)), 6, 30))
    ax.scatter(x, y, size, _OUTLIER, marker="x", linewidths=size / 40 + 0.4, label="outliers")
    ax.legend(loc="best")
    return ax


def _hull(points: np.ndarray) -> np.ndarray:
    try:
        return points[ConvexHull(points).vertices]
    except (QhullError, ValueError):  # two points, or more on one line
        return points[np.lexsort(points.T)[[0, -1]]]


def _clock_times(times: pd.Series) -> np.ndarray:
    """Local clock times as matplotlib's numbers."""
    # They are objects once joined with a result from before the first row, which has no zone.
    return np.asarray(dates.date2num(pd.DatetimeIndex(times).tz_localize(None).to_numpy()), float)

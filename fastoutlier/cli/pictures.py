"""Draws the pictures of `--plot`."""

import warnings
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from fastoutlier._atomic import atomic_write
from fastoutlier.cli.settings import FlowSettings
from fastoutlier.cli.summary import Summary
from fastoutlier.tables.batch import listed
from fastoutlier.tables.categories import category_key
from fastoutlier.tables.drawing import drawable

_FORMATS = (".png", ".svg", ".pdf")
_MOST_LOCATIONS = 4
_MOST_ROWS_FOR_CLIQUES = 2_000


def check_picture(name: str | None) -> None:
    """Fail before the work, not after it, if the picture could not be drawn."""
    if name:
        if Path(name).suffix.lower() not in _FORMATS:
            raise ValueError(f"{name}: a picture's name must end in .png, .svg or .pdf.")
        import fastoutlier.plotting  # noqa: F401


def draw_scores(name: str, summary: Summary, fitted_here: bool) -> None:
    """The scores beside a view of the rows, which shows PCOD's cliques if it was just fitted."""
    from fastoutlier import plotting

    encoding, detector = summary.encoding, summary.model.detector_
    figure = _figure(11, 4.4)
    left, right = figure.subplots(1, 2)
    plotting.plot_scores(summary.scores, summary.model.threshold_, ax=left)
    left.set_title(type(detector).__name__, loc="left")
    inliers, outliers = summary.samples
    rows = np.concatenate([inliers.cells, outliers.cells])
    rows, names = drawable(encoding, rows, summary.model._state.features)
    small = len(rows) == summary.n_scored <= _MOST_ROWS_FOR_CLIQUES
    if fitted_here and small and hasattr(detector, "cliques"):
        in_order = np.argsort(np.argsort(detector.labels_ < 0, kind="stable"))
        plotting.plot_cliques(rows[in_order], detector, names=names, ax=right)
    elif len(rows):
        plotting.plot_outliers(
            rows, np.arange(len(rows)) >= len(inliers.cells), names=names, ax=right
        )
    with atomic_write(name) as stream:
        _save(figure, stream, name)


def draw_flows(stream: BinaryIO, windows: pd.DataFrame, options: FlowSettings) -> None:
    """A timeline for the chosen location, or for those with the most anomalous windows."""
    from fastoutlier import plotting

    if wanted := options.plot_location:
        known = windows["location"].dropna().unique()
        found = [name for name in known if category_key(str(name)) == category_key(wanted)]
        if not found:
            raise ValueError(f"No window is at {wanted!r}. The locations are {listed([*known])}.")
        windows = windows[windows["location"] == found[0]]
    if options.plot_from or options.plot_to:
        days = windows["start"].dt.tz_localize(None).dt.normalize()
        windows = windows[days.between(options.plot_from or days, options.plot_to or days)]
        if windows.empty:
            raise ValueError("No window lies from --plot-from to --plot-to.")
    alarms = (windows["status"] == "anomaly").groupby(windows["location"]).sum()
    locations = list(alarms.nlargest(_MOST_LOCATIONS).index) or [None]
    figure = _figure(12, 0.8 + 2.4 * len(locations))
    panels = figure.subplots(len(locations), sharex=True, squeeze=False)[:, 0]
    for location, panel in zip(locations, panels, strict=True):
        plotting.plot_flows(windows, location, ax=panel)
    _save(figure, stream, str(options.plot))


def _figure(width: float, height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure((width, height), dpi=110, layout="constrained")


def _save(figure: Any, stream: BinaryIO, name: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # one for each letter of a name
        figure.savefig(stream, format=Path(name).suffix[1:].lower())

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastoutlier import LOF, PCOD, FlowDetector, TableModel
from fastoutlier.plotting import plot_cliques, plot_flows, plot_outliers, plot_scores

X = np.vstack([np.random.default_rng(0).normal(size=(60, 2)), [[9, 9]]])


@pytest.fixture
def ax():
    axes = Figure(dpi=20).add_subplot()
    yield axes
    axes.figure.savefig(io.BytesIO())  # some faults show only on drawing


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        ([1, 1.1, 1.5, 2, np.nan], 1.5),
        ([1, 1, 1.2, 1.6, 1e9], 1.5),
        ([0, 0, 1e-3, 2e-3, 1e-3, 50], 0.0),
        ([1, 1], 1.0),
        ([], 1.5),
    ],
)
def test_the_histogram_counts_every_score(ax, scores, threshold):
    plot_scores(scores, threshold, ax=ax)
    everything, inliers = (bars.get_data().values.sum() for bars in ax.patches)
    assert (everything, inliers) == (
        np.isfinite(scores).sum(),
        (np.array(scores) <= threshold).sum(),
    )
    assert ax.lines[0].get_xdata()[0] == threshold


def test_outliers_are_marked_and_names_stay_text(ax):
    frame = pd.DataFrame(X, columns=["$a^$", "b"])
    detector = LOF().fit(frame)
    plot_outliers(frame, detector, ax=ax)
    assert_array_equal(ax.collections[1].get_offsets(), X[detector.labels_ < 0])
    assert ax.get_xlabel() == "$a^$"


def test_a_flat_cloud_keeps_its_shape_when_projected(ax):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(5, 2)))[0]
    plot_outliers(X @ turn.T + 100, np.arange(61) == 60, ax=ax)
    outlier = ax.collections[1].get_offsets()[0]
    assert_allclose(np.hypot(*outlier), np.hypot(*(X[60] - X[:60].mean(axis=0))))


def test_cliques_cover_the_inliers_only(ax):
    detector = PCOD(3, threshold=0.05).fit(X)
    hulls = plot_cliques(X, detector, ax=ax).collections[0].get_paths()
    assert len(hulls) == len(list(detector.cliques(3))) > 0
    corners = {tuple(corner) for hull in hulls for corner in hull.vertices}
    assert corners <= set(map(tuple, X[detector.labels_ > 0]))


def test_the_timeline_shades_incidents_and_breaks_at_gaps(ax):
    starts = pd.date_range("2024-01-01", periods=6, freq="h", tz="Europe/Oslo").delete(4)
    windows = pd.DataFrame(
        {"location": "$x^$", "start": starts, "end": starts + pd.Timedelta("1h")}
    )
    statuses = ["normal", "anomaly", "anomaly", "normal", "normal"]
    windows = windows.assign(observed=[5, 9, 9, 5, 5], expected=5.0, score=1.0, status=statuses)
    both = pd.concat([windows, windows.assign(location="y")])
    with pytest.raises(ValueError, match="2 locations"):
        plot_flows(both, ax=ax)
    plot_flows(both, "$x^$", ax=ax)
    assert_array_equal(ax.lines[1].get_ydata(), [5, 9, 9, 5, np.nan, 5])
    [shade] = ax.collections[0].get_paths()
    assert [time.hour for time in dates.num2date(shade.get_extents().intervalx)] == [1, 3]


def test_bad_arguments(ax):
    with pytest.raises(ValueError, match="not fitted"):
        plot_scores(LOF(), ax=ax)
    with pytest.raises(ValueError, match="61 rows, but there are 2 labels"):
        plot_outliers(X, [1, -1], ax=ax)
    with pytest.raises(ValueError, match="labels must be"):
        plot_outliers(X, np.arange(61) % 2, ax=ax)
    with pytest.raises(TypeError, match="needs a fitted PCOD"):
        plot_cliques(X, LOF().fit(X), ax=ax)


def test_a_pipeline_stands_for_its_detector(ax):
    pipeline = make_pipeline(StandardScaler(), PCOD(threshold=0.3)).fit(X)
    plot_scores(pipeline, ax=ax)
    assert "1 outliers" in ax.get_legend_handles_labels()[1]
    for plot in plot_outliers, plot_cliques:
        ax.clear()
        assert_array_equal(plot(X, pipeline, ax=ax).collections[-1].get_offsets(), [[9, 9]])


def test_bad_options_are_named(ax):
    with pytest.raises(ValueError, match="threshold must be a finite number"):
        plot_scores([1, 2], np.nan, ax=ax)
    with pytest.raises(ValueError, match="2 columns, but names has 1"):
        plot_outliers(X, np.ones(61), names=["a"], ax=ax)
    with pytest.raises(TypeError, match="not StandardScaler"):
        plot_scores(StandardScaler().fit(X), ax=ax)


def test_the_timeline_of_a_zoned_feed_whose_first_poll_was_empty(ax):
    detector, times = FlowDetector(), pd.date_range("2024-01-01", periods=3, freq="h", tz="CET")
    plot_flows(pd.concat([detector.update([], []), detector.detect(times, [4, 5, 6])]), ax=ax)
    assert [time.hour for time in dates.num2date(ax.lines[1].get_xdata())] == [0, 1, 2]


def test_a_frame_with_text_and_gaps(ax):
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(shop=["x", "y", None] * 20 + ["x"])
    frame.loc[3, "a"] = np.nan
    plot_outliers(frame, np.arange(61) == 60, ax=ax)
    inliers, outliers = (np.asarray(points.get_offsets()) for points in ax.collections)
    assert len(inliers) == 60
    assert np.hypot(*outliers[0]) > np.hypot(*inliers.T).max()
    ax.clear()
    plot_outliers(frame, TableModel(LOF(), ignore="shop").fit(frame), ax=ax)
    assert ax.get_xlabel() == "a"
    assert [9, 9] in ax.collections[1].get_offsets().tolist()

"""A copy of a model that learns as it goes carries on by itself."""

import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from fastoutlier import KNNFS, FlowDetector


@pytest.fixture(params=["shallow", "read-only"])
def duplicate(request, tmp_path):
    def as_joblib_sends_it(model):
        joblib.dump(model, tmp_path / "model")
        return joblib.load(tmp_path / "model", mmap_mode="r")

    return copy.copy if request.param == "shallow" else as_joblib_sends_it


def test_flow_detector(duplicate):
    times = pd.date_range("2024-01-01", periods=2000, freq="15min")
    counts = np.random.default_rng(0).poisson(50, 2000)
    original = FlowDetector("1h", "15min", "3D")
    original.update(times[:1001], counts[:1001])
    expected = copy.deepcopy(original).detect(times[1001:], counts[1001:])
    twin = duplicate(original)
    original.detect(times[1001:], 3 * counts[1001:])
    assert_frame_equal(twin.detect(times[1001:], counts[1001:]), expected)


def test_knnfs(duplicate):
    rows = np.random.default_rng(0).integers(1, 9, (40, 4))
    original = KNNFS(2, threshold=9).fit(rows[:30])
    original.update(rows[30:31])
    twin, expected = duplicate(original), copy.deepcopy(original)
    assert_array_equal(twin.update(rows[31:34]), expected.update(rows[31:34]))
    original.update(rows[34:])
    assert_array_equal(twin.library_, expected.library_)

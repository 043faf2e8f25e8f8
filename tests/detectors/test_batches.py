"""Empty batches, and other libraries' arrays."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import LOF, PCOD, AutoDetector, FeatureBagging, TableModel

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
MODELS = [LOF(), PCOD(), FeatureBagging(n_estimators=2), AutoDetector(), TableModel(LOF())]


class Tensor:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        if self.array is None:
            raise BufferError("on another device")
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return 1, 0


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("rows", [X, pd.DataFrame(X, columns=list("abc"))], ids=["array", "frame"])
def test_an_empty_batch_gives_an_empty_result(model, rows):
    model.fit(rows)
    for call in model.score_samples, model.decision_function, model.predict, model.p_values:
        assert (call(rows[:0]).shape, call(rows[:0]).dtype) == ((0,), call(rows[:1]).dtype)
    with pytest.raises(ValueError, match=r"feature|column"):
        model.predict(X[:0, :2] if rows is X else rows.iloc[:0, :2])


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_tensor_scores_as_its_array(model):
    expected = model.fit(X).score_samples(2 * X)
    assert_array_equal(model.fit(Tensor(X)).score_samples(Tensor(2 * X)), expected)


def test_a_tensor_out_of_reach():
    with pytest.raises(TypeError, match=r"another device.*to the CPU"):
        LOF().fit(Tensor(None))

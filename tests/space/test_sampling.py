import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fastoutlier.space.sampling import sample_by_value


@given(st.integers(1, 3000), st.integers(1, 6), st.integers(1, 5), st.integers(1, 400))
def test_takes_one_row_from_each_stretch_of_the_sorted_rows(n, columns, values, count):
    X = np.random.default_rng(n).integers(values, size=(n, columns))
    chosen = sample_by_value(X, count, np.random.RandomState(0))
    ordered, count = sorted(X.tolist()), min(count, n)
    assert len(set(chosen)) == count
    for i, row in enumerate(X[chosen].tolist()):
        assert row in ordered[i * n // count : (i + 1) * n // count]

"""Every kind of column is saved, and checked when it is loaded."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, AutoDetector, TableModel, load, save
from fastoutlier.persistence import ModelFileError
from fastoutlier.persistence.container import read_tree, write_tree
from tests.persistence.test_bad_files import changed

RANDOM = np.random.default_rng(0)
TIMES = pd.date_range("2024-01-05 03:20", periods=100, freq="55h", tz="Europe/Oslo")
FRAME = pd.DataFrame(
    {
        "rain": ["oops", *["T"] * 10, *RANDOM.random(89).round(3).astype(str)],
        "zoned": TIMES,
        "text": TIMES.strftime("%d.%m.%Y %H:%M%z"),
        "created_at": TIMES.as_unit("s").asi8,
        "clock": TIMES.time,
        "vector": list(RANDOM.normal(size=(100, 3))),
        **{f"e{at}": RANDOM.normal(size=100) for at in range(64)},
    }
)


@pytest.mark.parametrize("model", [AutoDetector(), TableModel(KNN(3))], ids=["auto", "knn"])
def test_a_loaded_model_reads_and_scores_alike(model, tmp_path):
    save(model.fit(FRAME), tmp_path / "model.fo")
    loaded = load(tmp_path / "model.fo")
    assert loaded._state.encoding == model._state.encoding
    assert_array_equal(loaded.score_samples(FRAME), -model.outlier_scores_)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    save(AutoDetector().fit(FRAME), path := tmp_path_factory.mktemp("models") / "model.fo")
    return read_tree(path)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        (("encoding", "columns", 0, "kind"), "colour"),
        (("encoding", "columns", 0, "placeholders"), [1]),
        (("encoding", "columns", 1, "zone"), "Mars/Olympus"),
        (("encoding", "columns", 2, "order"), "any"),
        (("encoding", "columns", 2, "offsets"), ["+01"]),
        (("encoding", "columns", 3, "unit"), "weeks"),
        (("encoding", "columns", 4, "is_clock"), 1),
        (("encoding", "columns", 5, "size"), 0),
        (("encoding", "columns", 5, "size"), 4),
        (("encoding", "embeddings", 0, "start"), 6),
        (("encoding", "embeddings", 0, "stop"), 1000),
        (("encoding", "embeddings"), lambda runs: runs * 2),
        (("cells",), np.negative),
        (("cells",), lambda cells: cells.clip(max=1e300)),
    ],
)
def test_a_column_that_does_not_fit_is_refused(tree, field, change, tmp_path):
    with open(tmp_path / "model.fo", "wb") as file:
        write_tree(changed(tree, ("model", *field), change), file)
    with pytest.raises(ModelFileError, match="not a valid model"):
        load(tmp_path / "model.fo")

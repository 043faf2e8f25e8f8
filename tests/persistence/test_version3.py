"""Release 0.3.0 wrote the files in version3/, so they are never written again."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix

from fastoutlier import LOF, load
from tests.persistence.samples import FIXTURES, NEW, OLD, VALUES, next_scores

FOLDER = FIXTURES.with_name("version3")
WIDE = (np.arange(1120 * 8) ** 3 % 10007 % 7).reshape(-1, 8) @ (
    np.arange(256) ** 2 % 11 % 4
).reshape(8, 32)


def frame(rows):
    """A column of each kind."""
    a, b, c = rows.T
    columns = {
        "amount": np.where(np.arange(len(a)) == 3, "oops", (a * b).astype(str)),
        "single": (c / 10).astype(np.float32),
        "shop": np.where(c > 3, "north", "south"),
        "kind": np.where(a > 4, None, np.where(b > 2, "x", "y")),
        "placed": pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(a * c, "h"),
        "wait": pd.to_timedelta(b + c, "min"),
        "lat": 50 + a,
        "lon": (358 + b) % 360 - 180,
        "vector": [*rows],
    }
    return pd.DataFrame(columns)


def new_scores(name, model):
    """The first word of a file's name says what rows it takes."""
    rows = {
        "frame": frame(NEW),
        "sparse": csr_matrix(NEW * (NEW > 2)),
        "bits": np.hstack([NEW > 2, NEW > 4, NEW % 2 == 0]),
        "radians": NEW[:, :2] / 10,
        "distances": np.abs(NEW[:, None] - OLD).sum(axis=2),
        "wide": WIDE[1100:] + VALUES[:20, :1] / 4,
    }.get(name.split("_")[0])
    if rows is None:
        return next_scores(LOF(5).fit(model) if name == "graph" else model)
    return model.update(rows) if hasattr(model, "update") else -model.score_samples(rows)


@pytest.mark.parametrize("name", sorted(file.stem for file in FOLDER.glob("*.json")))
def test_a_model_scores_as_it_did(name):
    expected, model = json.loads((FOLDER / f"{name}.json").read_text()), load(FOLDER / f"{name}.fo")
    scores = np.array(expected["scores"], float)
    assert np.nanstd(scores) > 0
    if "labels" in expected:
        assert model.labels_.tolist() == expected["labels"]
    # AutoDetector sums in float32.
    assert_allclose(new_scores(name, model), scores, rtol=1e-3 if "auto" in name else 1e-6)

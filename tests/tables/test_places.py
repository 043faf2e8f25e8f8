import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import KNN, AutoDetector, TableModel, load, save
from fastoutlier.tables.places import named_places


def ships(centre):
    lat, lon, speed = np.random.default_rng(0).normal([-17, centre, 9], 1, (500, 3)).T
    return pd.DataFrame({"lat": lat, "speed": speed, "lon": (lon + 180) % 360 - 180})


def test_names_pair_up():
    names = [
        "pickup_lat",
        "dropLat",
        "long",
        "dropLng",
        "Pickup Longitude",
        "plate",
        "lat2",
        "lon2",
    ]
    assert named_places(names) == [(0, 4), (1, 3), (6, 7)]


@pytest.mark.parametrize("model", [AutoDetector(), TableModel(KNN())], ids=["auto", "knn"])
def test_the_date_line_is_a_meridian_like_any_other(model, tmp_path):
    elsewhere = model.fit(ships(78)).outlier_scores_
    assert_allclose(model.fit(frame := ships(178)).outlier_scores_, elsewhere, rtol=1e-4)
    new = pd.DataFrame({"lat": -17.0, "speed": 9.0, "lon": [-179.9, 178 + 720, 150, np.nan]})
    assert model.predict(new).tolist() == [1, -1, -1, 1]
    found = model.explain(new[2:3])
    assert found.shares.idxmax(axis=1).item() == "lon"
    assert 170 < abs(found.expected["lon"].item()) <= 180
    save(model, tmp_path / "model.fo")
    assert_array_equal(load(tmp_path / "model.fo").score_samples(frame), -model.outlier_scores_)

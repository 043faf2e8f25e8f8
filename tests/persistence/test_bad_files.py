import copy
import hashlib
import pickle

import numpy as np
import pytest

from fastoutlier import load
from fastoutlier.persistence import ModelFileError
from fastoutlier.persistence.container import read_tree, write_tree
from tests.persistence.samples import FIXTURES, SAMPLES

GOOD = (FIXTURES / "lof.fo").read_bytes()


@pytest.fixture
def loading(tmp_path):
    def loading(contents):
        with open(tmp_path / "model.fo", "wb") as file:
            write_tree(contents, file) if isinstance(contents, dict) else file.write(contents)
        return load(tmp_path / "model.fo")

    return loading


def test_any_cut_or_changed_byte_is_refused(loading):
    for at in [*range(40), *range(40, len(GOOD), 13), len(GOOD) - 1]:
        with pytest.raises(ModelFileError, match=r"cut short|not a fastoutlier"):
            loading(GOOD[:at])
        with pytest.raises(ModelFileError):
            loading(GOOD[:at] + bytes([GOOD[at] ^ 1]) + GOOD[at + 1 :])
    with pytest.raises(ModelFileError, match="altered"):
        loading(GOOD + b"\n")


def test_newer_and_foreign_files(loading):
    with pytest.raises(ModelFileError, match=r"version 4.*Upgrade"):
        loading(GOOD[:12] + b"\4" + GOOD[13:])
    with pytest.raises(ModelFileError, match="not a fastoutlier model"):
        loading(pickle.dumps([1, 2]))


@pytest.mark.parametrize(
    ("old", "new"),
    [(b'"<f8"', b'"|O8"'), (b'"offset": 0', b'"offset": 8'), (b", 3]", b",-1]"), (b"{", b"[")],
)
def test_a_bad_description_under_a_good_checksum(loading, old, new):
    assert old in GOOD
    body = GOOD[:-32].replace(old, new, 1)
    with pytest.raises(ModelFileError, match="not a valid model"):
        loading(body + hashlib.sha256(body).digest())


def arrays_in(tree, path=()):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        if isinstance(value, np.ndarray):
            yield (*path, key), value
        elif isinstance(value, dict | list):
            yield from arrays_in(value, (*path, key))


def changed(tree, path, change):
    part = tree = copy.deepcopy(tree)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = change(part[path[-1]]) if callable(change) else change
    return tree


@pytest.mark.parametrize("name", SAMPLES)
def test_every_array_is_checked(loading, name):
    tree = read_tree(FIXTURES / f"{name}.fo")
    for path, array in arrays_in(tree):
        faults = [
            None,
            array[..., None],
            np.ones(array.shape, "i4" if array.dtype != "i4" else "i8"),
        ]
        if array.dtype.kind == "f":
            faults += [np.full_like(array, np.nan), np.full_like(array, -np.inf)]
        elif array.dtype.kind == "i":
            faults += [
                np.full_like(array, limit)
                for limit in (np.iinfo(array.dtype).min, np.iinfo(array.dtype).max)
            ]
        if path[-1] not in ("labels", "point_of_row"):  # these may have any length
            faults.append(array[1:])
        for fault in faults:
            with pytest.raises(ModelFileError, match="not a valid model"):
                loading(changed(tree, path, fault))


@pytest.mark.parametrize(
    ("name", "field", "change", "message"),
    [
        ("lof", "kind", "Popen", "doesn't know"),
        ("lof", "parameters", {"fit": 1}, "doesn't know"),
        ("lof", "k", 1000, "k is out of range"),
        ("lof", "k", 2.5, "wrong type"),
        ("lof", "threshold", np.inf, "out of range"),
        ("lof", "feature_names", ["a"], "wrong length"),
        ("lof", "metric", "cosine", "out of range"),
        ("lof", "points", lambda points: points[[1, *range(1, len(points))]], "copies"),
        ("lof", "point_of_row", np.zeros_like, "leaves a point out"),
        ("lof", "k_distances", np.zeros_like, "k_distances holds a value out of range"),
        ("lof", "mean_reaches", np.zeros_like, "mean_reaches holds a value out of range"),
        ("knn", "method", "median", "method must be"),
        ("finflo", "points", lambda points: points / 2, "out of range for the metric"),
        ("pcod", "clique_size", 17, "out of range"),
        ("auto", "wide", 1000, "out of range"),
        ("bagging", "members", [], "is empty"),
        ("table", "columns", lambda columns: columns[1:], "don't fit"),
        ("window", "size", 8, "cannot hold"),
        ("knnfs", "logarithms", np.zeros_like, "don't match"),
        ("flows", "parameters.step", 7_000_000, "step must divide"),
        ("flows", "parameters.library_size", 7, "wrong type or shape"),
        ("flows", "clock.zone", "Mars", "Unknown time zone"),
        ("flows", "pending.times", np.zeros_like, "pending"),
        ("flows", "history.levels", np.zeros_like, "without flows or a level"),
        ("flows", "history.weekdays", lambda days: days + 7, "out of range"),
    ],
)
def test_values_that_do_not_fit_together(loading, name, field, change, message):
    tree = changed(read_tree(FIXTURES / f"{name}.fo"), ["model", *field.split(".")], change)
    with pytest.raises(ModelFileError, match=message):
        loading(tree)

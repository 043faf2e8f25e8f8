"""Rows are saved once, in their own type, and a loaded model answers without an index."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastoutlier import KNN, LOF, FeatureBagging, load, save
from fastoutlier.persistence import ModelFileError
from fastoutlier.persistence.container import read_tree, write_tree
from fastoutlier.space.narrowing import narrowest_type

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(2100, 64)) * 20, RNG.normal(size=(40, 64)) * 20


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.fo"


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        *[([0, 255], "u1"), ([-1, 127], "i1"), ([256], "u2"), ([-1, 128], "i2")],
        *[([0.5, np.nan], "f2"), ([0.5, 1e5], "f4"), ([2**31 + 1], "u4"), ([-(2**24) - 1], "i4")],
        *[([0.1], "f8"), ([1e200], "f8"), ([0] * 100_000 + [0.1], "f8")],
    ],
)
def test_the_narrowest_type(values, kind):
    assert narrowest_type(np.array(values, float)[:, None]) == kind


@pytest.mark.parametrize(
    ("metric", "kind"),
    [
        *[("euclidean", kind) for kind in ("f4", "f2", "i1")],
        *[("cosine", "f4"), ("cosine", "i2"), ("correlation", "f4"), ("hamming", "i1")],
    ],
)
def test_rows_keep_their_type_and_scores_their_bits(path, metric, kind):
    rows = X[: 300 if metric == "hamming" else None].astype(kind)
    if kind == "i2":  # multiples are copies, whose unit rows may differ in the last place
        rows[:500] = 3 * rows[500:1000]
    model = LOF(metric=metric).fit(rows)
    save(model, path)
    assert path.stat().st_size < rows.nbytes + 28 * len(rows) + 3000
    for copy in load(path), pickle.loads(pickle.dumps(model)):
        for new in NEW[:1], rows[:1], NEW, rows[:1000]:  # the first two are measured directly
            assert_array_equal(copy.score_samples(new), model.score_samples(new))
        assert_array_equal(copy._state.training.points, model._state.training.points)
    assert_array_equal(load(path).explain(NEW).expected, model.explain(NEW).expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_first_answer_copies_no_rows(path, metric):
    save(LOF(metric=metric).fit(X.astype("f4")), path)
    (model := load(path)).score_samples(NEW[:1])
    held = [*vars(model._state.training).values()]
    assert [a.dtype for a in held if getattr(a, "shape", None) == X.shape] == [np.float32]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_an_ensemble_saves_its_rows_once(path, metric):
    rows = X[:400].astype("f4")
    rows[1], rows[2] = rows[0], 3 * rows[3]
    rows[5, :60] = rows[4, :60]
    model = FeatureBagging(KNN(3), n_estimators=4, metric=metric).fit(rows)
    save(model, path)
    assert path.stat().st_size < 1.6 * rows.nbytes
    for saved, fitted in zip(load(path).estimators_, model.estimators_, strict=True):
        assert_array_equal(saved._state.training.points, fitted._state.training.points)
    assert_array_equal(load(path).score_samples(NEW), model.score_samples(NEW))


def test_a_member_keeps_the_points_that_differ(path):
    rows = X[:100, :4].copy()
    rows[1, :3] = np.nextafter(rows[0, :3], -np.inf)  # round-off, but only without the last column
    save(model := FeatureBagging(KNN(3)).fit(rows), path)
    assert any(len(m["detector"]["unshared"]) for m in read_tree(path)["model"]["members"])
    for saved, fitted in zip(load(path).estimators_, model.estimators_, strict=True):
        assert_array_equal(saved._state.training.points, fitted._state.training.points)


def first_is(value):
    return lambda rows: np.concatenate([np.full_like(rows[:1], value), rows[1:]])


@pytest.mark.parametrize(
    ("field", "change", "message"),
    [
        ("sources", first_is(np.nan), "out of range"),
        ("sources", first_is(np.inf), "out of range"),
        ("sources", lambda rows: rows[[1, *range(1, len(rows))]], "copies"),
        ("sources", lambda rows: rows[1:], "out of range"),
        ("box", lambda box: box[:, 1:], "wrong type or shape"),
        ("unshared", lambda own: np.array([1000]), "out of range"),
        ("unshared", lambda own: np.array([0]), "wrong type or shape"),
        ("point_of_row", lambda places: places[1:], "wrong type or shape"),
    ],
)
def test_bad_rows_are_refused(path, field, change, message):
    save(FeatureBagging(n_estimators=1, metric="cosine").fit(X[:50].astype("f4")), path)
    part = (tree := read_tree(path))["model"]
    part = part["members"][0]["detector"] if field == "unshared" else part
    part[field] = change(part[field])
    with open(path, "wb") as file:
        write_tree(tree, file)
    with pytest.raises(ModelFileError, match=message):
        load(path)


def test_a_changed_byte_is_refused(path):
    save(LOF().fit(X), path)
    good = path.read_bytes()
    for at in 12, 30, len(good) // 2, len(good) - 5, len(good) - 1:
        for bad in good[:at], good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :], good + b"0":
            path.write_bytes(bad)
            with pytest.raises(ModelFileError, match="checksum"):
                load(path)

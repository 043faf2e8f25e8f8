"""New rows that tie with all training points, or with very many."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastoutlier import ABOD, COF, FINFLO, INFLO, KNN, LOF, ODIN, LoOP
from fastoutlier.graph import remote
from fastoutlier.index.tree import TreeSearch
from fastoutlier.space import training
from tests import naive


def rows(n, last, seed):
    X = np.random.default_rng(seed).normal(size=(n, 4))
    X[:, -1] = last
    return X


@pytest.fixture
def listed(monkeypatch):
    """The number of entries that each radius search returned."""
    counts, within = [], TreeSearch.within

    def counted(*arguments):
        lists = within(*arguments)
        counts.append(len(lists.points))
        return lists

    monkeypatch.setattr(TreeSearch, "within", counted)
    return counts


@pytest.mark.parametrize("metric", naive.METRICS[:3])
@pytest.mark.parametrize("make", [LOF, INFLO, FINFLO, KNN, ODIN, COF, LoOP, ABOD])
def test_rows_that_tie_with_all_points_need_no_lists(make, metric, listed, monkeypatch):
    X = rows(700, 0, 0)
    detector = make(metric=metric).fit(np.r_[X, X[:50]])
    Q = rows(60, np.resize([1e12, 0, -1e12, 3.4e38, 7e13], 60), 1)
    listed.clear()
    scores = detector.score_samples(Q)
    assert sum(listed) < len(X)
    assert_array_equal(scores, [detector.score_samples(row[None])[0] for row in Q])
    monkeypatch.setattr(remote, "_LEAST_POINTS", np.inf)
    assert_allclose(scores, detector.score_samples(Q), rtol=1e-9)


def test_scores_follow_the_definition_on_both_sides_of_a_full_tie():
    X, Q = rows(600, 0, 2), rows(200, np.geomspace(1e3, 1e7, 200), 3)
    expected = naive.Model(X, 20).new_scores("LOF", Q)
    assert_allclose(-LOF().fit(X).score_samples(Q), expected, rtol=1e-9)


def test_a_far_row_within_a_points_reach_keeps_its_reverse_neighbour():
    X = np.random.default_rng(4).uniform(0.4, 0.6, size=(600, 3))
    X[:, -1], X[0], X[1] = 0, [0, 0, 0], [1, 1, 0]
    Q = np.array([[0.5, 0.5, 0.5]])  # each point is 0.5 away under Chebyshev
    expected = naive.Model(X, 500, "chebyshev").new_scores("INFLO", Q)
    assert_allclose(-INFLO(500, metric="chebyshev").fit(X).score_samples(Q), expected, rtol=1e-9)
    assert ODIN(500, metric="chebyshev").fit(X).score_samples(Q)[0] == pytest.approx(-1 / 3)


def test_rows_that_tie_with_many_points_are_listed_a_part_at_a_time(listed, monkeypatch):
    detector, Q = LOF(2).fit(rows(1000, 0, 5)), rows(600, 5e4, 6)
    expected = detector.score_samples(Q)
    assert max(listed) > 200_000
    listed.clear()
    monkeypatch.setattr(training, "_TIED_ENTRIES", 50_000)
    assert_array_equal(detector.score_samples(Q), expected)
    assert max(listed) < 60_000

"""Lets the steps of a score read a crowd of ties as one heavy point, numbered after the others."""

import numpy as np

from fastoutlier._kernels.scores.view import Score, View
from fastoutlier._kernels.search.lists import Lists
from fastoutlier.graph.crowds import Crowds

_TINY = np.finfo(float).tiny


def with_crowds(score: Score, view: View, crowds: Crowds | None) -> View:
    """The view with each crowd in its list, and the crowd's means of what is known so far."""
    if crowds is None or not score.reads_near:
        return view
    if score.geometric:  # it must see each point
        return view._replace(near=view.near._replace(lists=crowds.listed(view.near.lists)))
    weights, rows = view.weights, crowds.totals(view.weights)
    if score.reads_reaches:
        lengths = crowds.reaches(weights, view.k_distances) / rows
    else:
        lengths = crowds.totals(weights * view.k_distances) / rows
    values = view.values
    if len(values) and score.reads_densities:
        values = np.append(values, rows / np.maximum(crowds.totals(weights / values), _TINY))
    elif len(values):
        values = np.append(values, crowds.totals(weights * values) / rows)
    lists = _with_one_more(view.near.lists, crowds.subjects, len(weights), crowds.distances)
    return view._replace(
        near=view.near._replace(lists=lists),
        weights=np.append(weights, np.rint(rows).astype(np.int64)),
        k_distances=np.append(view.k_distances, lengths),
        values=values,
    )


def with_reverse_crowds(view: View, crowds: Crowds | None) -> View:
    """The same for the training points' reverse lists, which scores read as densities."""
    if crowds is None:
        return view
    rows = np.rint(crowds.reverse_totals(view.weights, one_way=True)).astype(np.int64)
    points = np.flatnonzero(rows)
    densities = crowds.reverse_totals(view.weights / view.values, one_way=True)[points]
    far = np.full(len(points), np.inf)
    return view._replace(
        reverse=_with_one_more(view.reverse, points, len(view.weights), far),
        weights=np.append(view.weights, rows[points]),
        values=np.append(view.values, rows[points] / np.maximum(densities, _TINY)),
    )


def _with_one_more(lists: Lists, which: np.ndarray, first: int, distances: np.ndarray) -> Lists:
    places = np.arange(len(which))
    return lists.extended(
        which, Lists(places, places + 1, (first + places).astype(np.int32), distances)
    )

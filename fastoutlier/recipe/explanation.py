"""Traces AutoDetector's views back to columns, and finds what similar rows hold there."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from fastoutlier._parallel import Workers
from fastoutlier.explanation import blend_shares, nearest_other_rows, usual_values
from fastoutlier.neighbors.training import TrainingSet
from fastoutlier.recipe.recipe import Placed, Recipe

_SIMILAR_ROWS = 7
_GAP_DISTANCE = 1.0
# Each category becomes a point on a few circles, so that any two differ by several deviations.
_TURNS, _RADIUS = np.array([2.39996323, 1.0, 4.44288294]), 0.5


def explain(
    recipe: Recipe, cells: np.ndarray, count: int, workers: Workers
) -> tuple[np.ndarray, ...]:
    """`(shares, expected, neighbors, distances)`. `expected` holds cells."""

    def in_parts(work: Any, cells: np.ndarray) -> np.ndarray:
        parts = workers.over_ranges(
            lambda a, b: work(recipe, cells[a:b]), len(cells), recipe.task_rows
        )
        return np.concatenate(parts)

    # Scoring needs no index over the training rows, so the model keeps none.
    training = TrainingSet.of(in_parts(_points, recipe.cells), "manhattan", workers)
    shares = in_parts(_shares, cells)
    # The leading cell is the suspect, so it has no say in which rows are similar.
    others = cells.copy()
    others[np.arange(len(cells)), shares.argmax(axis=1)] = np.nan
    similar = min(_SIMILAR_ROWS, len(recipe.cells))

    def typical(queries: np.ndarray, workers: Workers) -> np.ndarray:
        lists = training.index.nearest(queries, min(similar, len(training.points)), workers)
        rows = training.nearest_rows(lists, similar, workers)[1]
        return usual_values(recipe.cells, rows, recipe.is_category)

    queries = in_parts(_points, others)
    queries[:, -1] = 0  # rows without gaps have more to tell
    expected = training.in_batches(queries, similar, typical, workers)
    return shares, expected, *nearest_other_rows(training, in_parts(_points, cells), count, workers)


def _points(recipe: Recipe, cells: np.ndarray) -> np.ndarray:
    angles = (cells[:, recipe.is_category, None] * _TURNS).reshape(len(cells), -1)
    circles = np.nan_to_num(_RADIUS * np.hstack([np.cos(angles), np.sin(angles)]))
    n_gaps = np.isnan(cells).sum(axis=1, keepdims=True)
    return np.hstack([recipe.whiten(recipe.place(cells).values), circles, _GAP_DISTANCE * n_gaps])


def _shares(recipe: Recipe, cells: np.ndarray) -> np.ndarray:
    """Each view splits its part of the score among the columns."""
    placed = recipe.place(cells)
    views = recipe.views(placed)
    weights = blend_shares(views.T)[:, :, None] ** 4
    surprises = np.zeros(cells.shape) if placed.surprises is None else placed.surprises
    wide, near = _gaps(recipe, placed) * ~np.isnan(cells)
    parts = (wide + surprises / 2) ** 2, near**2, placed.residuals**4, surprises**4, placed.leads**2
    return blend_shares((weights * np.stack([*map(blend_shares, parts)], axis=1)).sum(axis=1))


def _gaps(recipe: Recipe, placed: Placed) -> np.ndarray:
    """Each cell's mean gap to the references of the wide neighbourhood, and of the near one."""
    values, references = recipe.reference_values, recipe.references
    distances = cdist(recipe.whiten(placed.values), recipe.whiten(values), "cityblock")
    distances[distances == 0] = np.finfo(float).max  # a row explains nothing about itself
    central = np.argsort(distances + references.barred[0, : len(values)], axis=1, kind="stable")
    out = np.zeros((2, *placed.values.shape))
    for gaps, order, size in zip(
        out,
        (central, distances.argsort(axis=1, kind="stable")),
        (references.wide, references.near),
        strict=True,
    ):
        for rank in range(size):
            gaps += np.abs(values[order[:, rank]] - placed.values) / size
    return out

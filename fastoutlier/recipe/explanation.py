"""Traces a score back to the cells that made it, and gives what was expected in each."""

from functools import partial
from typing import Any

import numpy as np

from fastoutlier._kernels.auto.linear import multiply
from fastoutlier._parallel import Workers
from fastoutlier.explanation import blend_shares, nearest_other_rows
from fastoutlier.recipe.recipe import Placed, Recipe, in_parts
from fastoutlier.space.metrics import METRICS
from fastoutlier.space.training import TrainingSet

_GAP_DISTANCE = 1.0
_SUSPECTS = 3
# Each category becomes a point on a few circles, so that any two differ by several deviations.
_TURNS, _RADIUS = np.array([2.39996323, 1.0, 4.44288294]), 0.5


class Explainer:
    """Scoring needs no index over the training rows, so the first explanation builds one."""

    def __init__(self, recipe: Recipe, cells: np.ndarray) -> None:
        self._recipe, self._cells, self._layout = recipe, cells, recipe.reader.layout
        self._training: TrainingSet | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._recipe, self._cells)

    def explain(self, cells: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        """`(shares, expected, neighbors, distances)`. The first two have an entry for each cell."""
        if self._training is None and count:
            points = in_parts(
                lambda a: self._points(a, self._recipe.place(a)), self._cells, workers
            )
            metric = "euclidean" if self._recipe.vectors else "manhattan"
            self._training = TrainingSet.of(points, METRICS[metric], workers)

        def work(part: np.ndarray) -> np.ndarray:
            expected = self._expected(part, placed := self._recipe.place(part))
            return np.hstack(
                [self._shares(part, placed, expected), expected, self._points(part, placed)]
            )

        shares, expected, points = np.hsplit(
            in_parts(work, cells, workers), cells.shape[1] * np.arange(1, 3)
        )
        nearest = np.empty((len(cells), 0), np.int64), np.empty((len(cells), 0))
        if self._training and count:
            nearest = nearest_other_rows(self._training, points.copy(), count, workers)
        return shares.copy(), expected.copy(), *nearest

    def _points(self, cells: np.ndarray, placed: Placed) -> np.ndarray:
        recipe, layout = self._recipe, self._layout
        angles = (cells[:, layout.categories, None] * _TURNS).reshape(len(cells), -1)
        circles = np.nan_to_num(_RADIUS * np.hstack([np.cos(angles), np.sin(angles)]))
        gaps = _GAP_DISTANCE * (~np.isfinite(cells)).sum(axis=1, keepdims=True)
        vectors = [
            v.centred(cells[:, at])[0] for v, at in zip(recipe.vectors, layout.vectors, strict=True)
        ]
        return np.hstack([multiply(placed.positions, recipe.whitening), circles, gaps, *vectors])

    def _expected(self, cells: np.ndarray, placed: Placed) -> np.ndarray:
        recipe, layout, out = self._recipe, self._layout, np.empty(cells.shape)
        numbers = recipe.reader.in_own_units(placed.expected)
        self._refine_dates(numbers, cells[:, layout.numbers], placed.read.leads)
        out[:, layout.numbers] = numbers[:, : len(layout.numbers)]
        for label, at in zip(recipe.labels, layout.categories, strict=True):
            out[:, at] = label.expected(placed.read.codes)
        for vector, place in zip(recipe.vectors, layout.vectors, strict=True):
            out[:, place] = vector.expected(cells[:, place])
        return out

    def _refine_dates(self, expected: np.ndarray, numbers: np.ndarray, leads: np.ndarray) -> None:
        """Another date and their usual difference tell a date closely, if that varies less."""
        columns, layout = self._recipe.reader.columns, self._layout
        units, first = columns.scales.units, len(layout.numbers)
        for at in first + np.argsort(-units[first:][: len(columns.pairs)]):  # the closest last
            earlier, later = layout.dates[columns.pairs[at - first]]
            for own, other, sign in (later, earlier, 1), (earlier, later, -1):
                told = numbers[:, other] + sign * expected[:, at]
                is_better = np.isfinite(told) & (leads[:, other] < 1) & (units[at] < units[own])
                expected[is_better, own] = told[is_better]

    def _shares(self, cells: np.ndarray, placed: Placed, expected: np.ndarray) -> np.ndarray:
        """Each view splits its part of the score among the cells."""
        recipe, layout, read = self._recipe, self._layout, placed.read
        weights = blend_shares(recipe.views(cells, placed).T).T[:, :, None] ** 4
        residuals, extremes = recipe.judge(placed, recipe.reader.n_numbers)
        of_cells = partial(self._of_cells, read.leads)
        positions = of_cells(np.where(np.isnan(read.values), 0, placed.positions) ** 2)
        rarities, misfits = np.zeros((2, *cells.shape))
        rarities[:, layout.categories] = placed.rarities.T
        misfits[:, layout.categories] = placed.misfits.T
        parts = [
            positions + (rarities / 2) ** 2,
            of_cells((residuals + read.leads) ** 2),
            self._after_repairs(cells, expected, of_cells(residuals**4)),
            of_cells(extremes**2),
            rarities**4,
            misfits**8,
        ]
        for vector, place in zip(recipe.vectors, layout.vectors, strict=True):
            parts.append(own := np.zeros(cells.shape))
            points, usual = (vector.centred(rows[:, place])[0] for rows in (cells, expected))
            own[:, place] = (points - usual) ** 2
        return blend_shares((weights * [*map(blend_shares, parts)]).sum(axis=0))

    def _after_repairs(
        self, cells: np.ndarray, expected: np.ndarray, blame: np.ndarray
    ) -> np.ndarray:
        """A wrong cell makes those that it predicts look wrong, but only its repair mends all."""
        lines, suspects = np.arange(len(cells))[:, None], np.argsort(-blame)[:, :_SUSPECTS]
        repaired = np.repeat(cells[:, None], suspects.shape[1], axis=1)
        repaired[lines, np.arange(suspects.shape[1]), suspects] = expected[lines, suspects]
        placed = self._recipe.place(repaired.reshape(-1, cells.shape[1]))
        residuals = np.nan_to_num((placed.read.values - placed.expected) / placed.spreads)
        left = np.log1p(4 * residuals**2).sum(axis=1) + np.log1p(4 * placed.misfits**2).sum(axis=0)
        left = left.reshape(suspects.shape)
        chances = np.exp(2 * (left.min(axis=1, keepdims=True) - left))
        out = blame * chances.min(axis=1, keepdims=True)
        out[lines, suspects] = blame[lines, suspects] * chances
        return out

    def _of_cells(self, leads: np.ndarray, of_numbers: np.ndarray) -> np.ndarray:
        """A difference's part goes to its two dates: by their leads, and else the later first."""
        layout, out = self._layout, np.zeros((len(of_numbers), self._layout.width))
        out[:, layout.numbers] = of_numbers[:, : len(layout.numbers)]
        for at, pair in enumerate(self._recipe.reader.columns.pairs, len(layout.numbers)):
            blame = blend_shares(leads[:, layout.dates[pair]] + [0.049, 0.051])
            out[:, layout.numbers[layout.dates[pair]]] += of_numbers[:, at, None] * blame
        return out

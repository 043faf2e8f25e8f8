"""Metrics that are a norm after a linear map of the columns."""

from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from fastoutlier._kernels.auto.small_tiles import to_blocks
from fastoutlier._kernels.search.mapping import map_rows
from fastoutlier._validation import LARGEST_VALUE, as_kernel_array, largest_magnitude
from fastoutlier.space.metric import Metric
from fastoutlier.space.sampling import sampled_centre


class Stretched(Metric):
    """A point is `(row - centre) @ stretch`. A stretch of one dimension is a diagonal."""

    keeps_rows = stands_for_rows = False

    def _stretch_of(self, params: dict[str, np.ndarray]) -> np.ndarray:
        raise NotImplementedError

    def _estimate(self, centred: np.ndarray) -> np.ndarray:
        """The stretch where no parameter gives it."""
        sizes = np.abs(centred).max(axis=0)
        if not sizes.all():
            raise ValueError(
                f"Column {sizes.argmin()} of X is constant, so {self.name} has no variance to "
                "divide by. Drop it, or give metric_params."
            )
        return 1 / (sizes * (centred / sizes).std(axis=0, ddof=1))

    @property
    def needs_fit(self) -> bool:
        return not self.params

    @cached_property
    def _stretch(self) -> np.ndarray:
        if self.learned:
            return self.learned["stretch"]
        return self._stretch_of({name: np.asarray(v, float) for name, v in self.params.items()})

    @cached_property
    def _blocks(self) -> np.ndarray:
        return to_blocks(self._stretch.T)

    def _require(self, holds: object, problem: str) -> None:
        if not holds:
            raise ValueError(f"metric_params of {self.name}: {problem}.")

    def learn(self, X: np.ndarray) -> Self:
        centre = sampled_centre(X)  # so that a large offset costs no digits
        stretch = self._stretch if self.params else self._estimate(X - centre)
        return replace(self, learned={"centre": centre, "stretch": stretch})

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        stretch, width = self._stretch, X.shape[1]
        self._require(len(stretch) == width, f"they are for {len(stretch)} columns, not {width}")
        centred = as_kernel_array(X) - self.learned.get("centre", 0.0)
        with np.errstate(over="ignore"):
            points = centred * stretch if stretch.ndim == 1 else map_rows(centred, self._blocks)
        if not largest_magnitude(points) <= LARGEST_VALUE:
            raise ValueError(f"Under {self.name}, X passes the limit of {LARGEST_VALUE:g}.")
        return points

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        stretch = np.diag(self._stretch) if self._stretch.ndim == 1 else self._stretch
        sizes = np.maximum(np.abs(stretch).max(axis=1), np.finfo(float).tiny)
        return X + (points - self.prepare(X)) @ np.linalg.pinv(stretch / sizes[:, None]) / sizes

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        return np.inf  # the map may magnify it

    def could_prepare(self, points: np.ndarray) -> bool:
        shapes, line = {name: array.shape for name, array in self.learned.items()}, points.shape[1:]
        fits = shapes in ({"centre": line, "stretch": shape} for shape in (line, line * 2))
        return fits and super().could_prepare(points)


class Standardised(Stretched):
    """Euclidean distance, with each column divided by the root of its variance, `V`."""

    takes = ("V",)

    def _stretch_of(self, params: dict[str, np.ndarray]) -> np.ndarray:
        variances = params["V"]
        are_sound = variances.ndim == 1 and ((variances > 0) & (variances < np.inf)).all()
        self._require(are_sound, "V must hold a positive number for each column")
        return 1 / np.sqrt(variances)


class Weighted(Stretched):
    """A Minkowski distance whose terms have the weights `w`."""

    takes = ("p", "w")

    def _stretch_of(self, params: dict[str, np.ndarray]) -> np.ndarray:
        weights = params["w"]
        are_sound = weights.ndim == 1 and ((weights >= 0) & (weights < np.inf)).all()
        self._require(are_sound, "w must hold a number of 0 or more for each column")
        return (weights > 0) * weights ** (1 / params["p"])


class Mahalanobis(Stretched):
    """Takes the covariance `V` or its inverse `VI`. A symmetric root keeps each column's place."""

    takes = ("V", "VI")

    def _stretch_of(self, params: dict[str, np.ndarray]) -> np.ndarray:
        name = "VI" if "VI" in params else "V"
        matrix = params[name]
        is_square = matrix.ndim == 2 and len(matrix) == len(matrix.T) and np.isfinite(matrix).all()
        self._require(is_square, f"{name} must be a square matrix of finite numbers")
        root = _root(matrix, 0.5 if name == "VI" else -0.5)
        self._require(root is not None, f"{name} must be positive definite")
        return np.asarray(root)

    def _estimate(self, centred: np.ndarray) -> np.ndarray:
        scales = super()._estimate(centred)
        if (root := _root(np.atleast_2d(np.cov(centred * scales, rowvar=False)), -0.5)) is None:
            raise ValueError(
                "Some columns of X follow from the others, so their covariance has no inverse. "
                "Drop those, or give metric_params={'VI': ...}."
            )
        return scales[:, None] * root


def _root(matrix: np.ndarray, power: float) -> np.ndarray | None:
    """W such that `W @ W.T` is the matrix, or for a power of -1/2 its inverse, if there is one."""
    sizes = np.sqrt(np.abs(np.diag(matrix)))
    sizes[sizes == 0] = 1
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2 / sizes / sizes[:, None])
    doubt = 16 * len(values) * np.finfo(float).eps * values[-1]
    if values[0] <= (doubt if power < 0 else -doubt):
        return None
    return sizes[:, None] ** (2 * power) * ((axes * np.maximum(values, 0) ** power) @ axes.T)

"""The record of a metric: all that the rest of the package knows of a distance."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from fastoutlier._kernels.search.distance import UNCOMPILED
from fastoutlier._parallel import Workers
from fastoutlier._validation import LARGEST_VALUE, as_kernel_array, check_rows, largest_magnitude
from fastoutlier.space.collapse import Collapsed, collapse
from fastoutlier.space.sparse_rows import check_sparse

SPARSE_METRICS = ("euclidean", "manhattan", "cosine")


@dataclass(frozen=True, eq=False)
class Metric:
    """As it stands, a norm of the difference of two rows. A subclass changes the coordinates.

    `code` tells the kernels how to measure prepared rows, and which bounds hold for them.
    `params` are the user's, and `learned` are the arrays that a fit adds.
    """

    name: Any  # or a callable
    code: int
    params: dict[str, Any] = field(default_factory=dict)
    learned: dict[str, np.ndarray] = field(default_factory=dict)

    takes: ClassVar[tuple[str, ...] | None] = ()  # the names of `params`; None for any
    keeps_rows: ClassVar[bool] = True  # whether a point is its row, unchanged
    stands_for_rows: ClassVar[bool] = True  # whether points may be prepared again, as rows
    keeps_sources: ClassVar[bool] = False  # whether narrow rows are saved in place of their points
    is_sparse: ClassVar[bool] = False  # whether its points are
    has_coordinates: ClassVar[bool] = True
    has_unit: ClassVar[bool] = True  # whether columns may be centred and scaled beforehand
    input_tags: ClassVar[tuple[str, ...]] = ()  # scikit-learn's words for what `check` lets in
    least_columns: ClassVar[int] = 1
    added_columns: ClassVar[int] = 0  # how many more a point has than a row
    copy_distance: ClassVar[float] = 0.0  # up to which two points are copies

    @property
    def is_compiled(self) -> bool:
        return self.code != UNCOMPILED

    @property
    def needs_fit(self) -> bool:
        """Whether the distance itself depends on the training rows."""
        return False

    def require_coordinates(self, user: str) -> None:
        if not self.has_coordinates:
            raise ValueError(
                f"{user} needs the rows' coordinates, which precomputed distances don't give."
            )

    def require_compiled(self, user: str) -> None:
        self.require_coordinates(user)
        if self.is_sparse:
            raise TypeError(f"{user} takes no sparse rows. Use LOF, or another graph detector.")
        if not self.is_compiled:
            raise ValueError(
                f"{user} measures rows in compiled code, which has no metric {self.name!r}. "
                "Use a metric of the fast search, such as 'euclidean', 'manhattan' or 'cosine'."
            )

    def check(self, X: Any, min_rows: int) -> np.ndarray:
        """A user's input as checked rows."""
        if issparse(X) and self.name in SPARSE_METRICS:
            return check_sparse(X, min_rows)
        return check_rows(X, min_rows)

    def learn(self, X: np.ndarray) -> Self:
        """The metric as a fit on these checked rows uses it."""
        return self

    def prepare(self, X: np.ndarray, first_row: int = 0) -> np.ndarray:
        """Checked rows as the points that are measured. An error counts from `first_row`."""
        return as_kernel_array(X)

    def restore(self, points: np.ndarray, X: np.ndarray) -> np.ndarray:
        """Points as rows again. What `prepare` drops is taken from the rows of X."""
        return points

    def along_columns(self, queries: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Where columns are added: each point's offset from its query, along the rows' columns."""
        raise NotImplementedError

    def distances(self, queries: np.ndarray, points: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Every pair, for a metric that is not compiled. `rows` has a training row a point."""
        raise NotImplementedError

    def collapse(self, X: np.ndarray, workers: Workers) -> Collapsed:
        """The distinct points of checked rows."""
        if not self.keeps_rows:
            self.equalize(X := self.prepare(X))
        return collapse(X, workers)

    def equalize(self, points: np.ndarray) -> None:
        """Make the points that `prepare` has parted by rounding alone equal, in place."""

    def widest_round_off(self, points: np.ndarray, slack: float) -> float:
        """No row is farther than this from a point that it equals up to round-off."""
        return slack * largest_magnitude(points) * points.shape[1]

    def could_prepare(self, points: np.ndarray) -> bool:
        """Whether points from a file, and what is `learned`, are such as a fit makes."""
        return largest_magnitude(points) <= LARGEST_VALUE

    def check_sources(self, rows: np.ndarray) -> None:
        """Raise what `prepare` would for finite rows, at less cost."""

    def agrees_with(self, other: "Metric") -> bool:
        """Whether the other has this name, and every parameter that is set here."""
        same = (
            np.array_equal(value, other.params.get(key, ())) for key, value in self.params.items()
        )
        return self.name == other.name and all(same)

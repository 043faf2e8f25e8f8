"""The default detector: nothing to tune, and linear in the number of rows."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastoutlier._parallel import Workers
from fastoutlier._validation import LARGEST_VALUE, as_kernel_array
from fastoutlier.detectors.state import Within
from fastoutlier.detectors.table_detector import Cells, TableDetector
from fastoutlier.detectors.thresholds import Fences
from fastoutlier.recipe.explanation import explain
from fastoutlier.recipe.recipe import Recipe
from fastoutlier.tables.encoding import CATEGORY, Encoding

_LARGEST_SEED = 2**31 - 1


class AutoState(NamedTuple):
    encoding: Encoding
    cells: Cells
    seed: Annotated[int, Within(0, _LARGEST_SEED)]
    clean_history: bool
    scores: Annotated[np.ndarray, Within(shape=("n",))]
    recipe: Any = None  # follows from the rest, so it is not saved


@dataclass(repr=False, eq=False, kw_only=True)
class AutoDetector(TableDetector):
    """A detector with nothing to tune. It takes a frame as it comes, or an array with gaps.

    One score finds rows that are remote from most others, rows just outside a tight cluster, a cell
    that contradicts the rest of its row, a rare category, and one extreme cell. It is about 1 or
    less for nine rows in ten.

    Parameters
    ----------
    clean_history : whether the training rows are known to hold no outliers. A new row is then
        judged by its few nearest ones.
    random_state : seeds the choice of references among more than 1,024 rows. The order of the rows
        plays no part. None draws anew at each fit.
    threshold, contamination, n_jobs, progress : as in `LOF`.
    """

    clean_history: bool = False
    random_state: int | np.random.RandomState | None = 0

    _State = AutoState
    _fences = Fences(1.35)

    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> AutoState:
        if not isinstance(self.clean_history, bool | np.bool_):
            raise ValueError(f"clean_history must be True or False; got {self.clean_history!r}.")
        seed = int(check_random_state(self.random_state).randint(_LARGEST_SEED))
        clean = bool(self.clean_history)
        recipe = Recipe(finite := _finite(cells), encoding.kinds == CATEGORY, seed, clean, workers)
        return AutoState(encoding, cells, seed, clean, recipe.scores(finite, workers), recipe)

    def _adopt(self, state: AutoState) -> np.ndarray:
        if state.recipe is None:
            if len(state.cells) < 2 or len(state.encoding.names) != self.n_features_in_:
                raise ValueError("the cells have too few rows, or other columns than the model.")
            cells, is_category = as_kernel_array(state.cells), state.encoding.kinds == CATEGORY
            quiet = self._workers()._replace(progress=False)
            recipe = Recipe(_finite(cells), is_category, state.seed, state.clean_history, quiet)
            state = state._replace(cells=cells, recipe=recipe)
        self._state = state
        return state.scores

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._state.recipe.scores(_finite(X), workers)

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        shares, _, *nearest = self._explain_fully(X, count, workers)
        return shares, *nearest

    def _explain_fully(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        return explain(self._state.recipe, _finite(X), count, workers)


def _finite(cells: np.ndarray) -> np.ndarray:
    """The recipe takes a stray word as a huge number."""
    cells = as_kernel_array(cells)
    return np.minimum(cells, LARGEST_VALUE) if np.isinf(cells).any() else cells

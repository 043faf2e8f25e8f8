"""The default detector: nothing to tune, and linear in the number of rows."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastoutlier._parallel import Workers
from fastoutlier._validation import as_kernel_array
from fastoutlier.detectors.column_options import Columns
from fastoutlier.detectors.state import Within
from fastoutlier.detectors.table_detector import Cells, TableDetector
from fastoutlier.recipe.explanation import Explainer
from fastoutlier.recipe.learning import learn_recipe
from fastoutlier.recipe.recipe import Recipe
from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.groups import in_own_units, on_group_terms


class AutoState(NamedTuple):
    encoding: Encoding
    cells: Cells
    recipe: Recipe
    scores: Annotated[np.ndarray, Within(shape=("n",))]


@dataclass(repr=False, eq=False, kw_only=True)
class AutoDetector(TableDetector):
    """A detector with nothing to tune. It takes a frame as it comes, or an array with gaps.

    It learns what to expect in each cell, given the rest of the row. One score finds a number,
    label or date that doesn't fit its row, an extreme cell, a rare category, a strange embedding,
    and rows that are remote from most others or just outside a tight cluster. It is about 1 or less
    for nine rows in ten.

    Parameters
    ----------
    by : the column that names each row's group, or its position in an array. Numbers are then
        judged by their own group's level and spread. A small or unseen group takes all rows'.
    columns : use these columns and no others, even if they look like identifiers. Like the next
        two, it takes a name or a list of names, or positions in an array.
    ignore : leave these columns out.
    categorical : read these columns as categories.
    clean_history : whether the training rows are known to hold no outliers. A new row is then
        judged by its few nearest ones.
    random_state : seeds the samples that are drawn from more than 1,024 rows. The order of the
        rows plays no part. None draws anew at each fit.
    threshold, contamination, n_jobs, progress : as in `LOF`.
    """

    by: str | int | None = None
    columns: Columns = None
    ignore: Columns = None
    categorical: Columns = None
    clean_history: bool = False
    random_state: int | np.random.RandomState | None = 0

    _State = AutoState

    def _fit_cells(self, encoding: Encoding, cells: np.ndarray, workers: Workers) -> AutoState:
        if not isinstance(self.clean_history, bool | np.bool_):
            raise ValueError(f"clean_history must be True or False; got {self.clean_history!r}.")
        random = np.random.RandomState(check_random_state(self.random_state).randint(2**31 - 1))
        cells = on_group_terms(encoding, cells)
        recipe = learn_recipe(cells, encoding, random, bool(self.clean_history), workers)
        return AutoState(encoding, cells, recipe, recipe.scores(cells, workers))

    def _adopt(self, state: AutoState) -> np.ndarray:
        if len(state.cells) < 2 or len(state.encoding.names) != self.n_features_in_:
            raise ValueError("the cells have too few rows, or other columns than the model.")
        self._state, self._explainer = state, Explainer(state.recipe, state.cells)
        return state.scores

    def _score_rows(self, X: np.ndarray, workers: Workers) -> np.ndarray:
        return self._state.recipe.scores(
            on_group_terms(self._state.encoding, as_kernel_array(X)), workers
        )

    def _was_fitted_on(self, X: np.ndarray) -> bool:
        return np.array_equal(
            on_group_terms(self._state.encoding, X), self._state.cells, equal_nan=True
        )

    def _explain_rows(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        shares, _, *nearest = self._explain_fully(X, count, workers)
        return shares, *nearest

    def _explain_fully(self, X: np.ndarray, count: int, workers: Workers) -> tuple[np.ndarray, ...]:
        cells = on_group_terms(encoding := self._state.encoding, as_kernel_array(X))
        shares, expected, *nearest = self._explainer.explain(cells, count, workers)
        return shares, in_own_units(encoding, X, expected), *nearest

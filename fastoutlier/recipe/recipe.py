"""Five views of a row, and the one score that they make."""

from typing import Any, NamedTuple

import numpy as np

from fastoutlier._kernels.auto.linear import fill_gaps, multiply
from fastoutlier._kernels.auto.references import reference_distances
from fastoutlier._kernels.auto.scales import scale_cells
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier._round_off import find_round_off, snap
from fastoutlier.neighbors.sampling import sample_by_value
from fastoutlier.recipe.categories import Categories
from fastoutlier.recipe.correlations import learn_precision, learn_whitening
from fastoutlier.recipe.references import learn_references
from fastoutlier.recipe.scales import learn_scales

_SAMPLE_ROWS, _SAMPLE_VALUES = 8192, 1 << 21
# Fewer references lose little, so large tables take the speed.
_REFERENCES, _FEWER_REFERENCES, _MANY_ROWS = 1024, 448, 100_000
# A cluster counts as no tighter than this share of the usual wide distance.
_TIGHTEST = 0.01
# In whitened units, what one deviation of a category's surprise adds to a distance.
_CATEGORY_DISTANCE = 0.05
# A view is 1 at this multiple of its 99th percentile.
_BAR, _LOCAL_BAR = 1.2, 1.3
_NORMAL_HIGH = 2.58  # the 99th percentile of a normal deviation's size
# A large local ratio says little more than a moderate one, and depends on the references drawn.
_LOCAL_CEILING = 6.0
_USUAL_LEAD, _GROSS_LEAD = 0.6, 3.0
_FEW_ROWS = 300  # with fewer, the usual range is narrow and unsure
_VALUES_PER_TASK = 1 << 16


class Placed(NamedTuple):
    """Rows as the recipe sees them. Each array has one entry a cell."""

    values: np.ndarray  # on the common scale, gaps filled; zero for a category
    residuals: np.ndarray  # from what the rest of the row predicts; zero for a gap
    surprises: np.ndarray | None  # of categories
    leads: np.ndarray


class Recipe:
    """All that is learnt from the training cells. The same arguments give the same recipe."""

    def __init__(
        self,
        cells: np.ndarray,
        is_category: np.ndarray,
        seed: int,
        clean_history: bool,
        workers: Workers,
    ) -> None:
        n, width = cells.shape
        count = _REFERENCES if n <= _MANY_ROWS else _FEWER_REFERENCES
        require_memory(
            8 * cells.size * is_category.any()
            + 64 * n * workers.threads
            + 100 * min(n, count) * width,
            f"Scoring {n:,} rows of {width:,} columns",
            "Fit on a sample, and score the other rows with score_samples.",
        )
        self._round_off = find_round_off(cells, workers, constants=True)
        cells = snap(cells, self._round_off)
        self.cells, self.is_category, random = cells, is_category, np.random.RandomState(seed)
        workers = workers._replace(progress=False)
        size = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // width), count)
        # Side by side, since the first takes one thread.
        steps: list[Any] = [
            lambda: sample_by_value(cells, size, random),
            lambda: learn_scales(cells, is_category, workers),
        ]
        chosen, (self._scales, concealed) = workers.map(lambda step: step(), steps)
        sample = cells[chosen]
        values = scale_cells(sample, self._scales)[0]
        self._means = np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)
        self._categories, values = None, values - self._means
        if is_category.any():
            self._categories = Categories(
                cells, is_category.nonzero()[0], self._scaled(workers), chosen
            )
            predicted, doubts, _ = self._categories.context(sample)
            values = (values - predicted) / doubts
        self._precision = learn_precision(values, concealed)

        self._units = np.sqrt(self._precision.diagonal)
        placed = self.place(sample)
        least = np.sqrt(concealed) * self._units
        self._units *= _residual_spreads(placed.residuals, np.isnan(sample), least)

        self._whitening = learn_whitening(placed.values, concealed)
        edges = np.arange((count := min(count, n)) + 1) * len(sample) // count
        self.reference_values = placed.values[random.randint(edges[:-1], edges[1:])]
        numbers = np.flatnonzero(~is_category | is_category.all())
        self.references = learn_references(
            self.whiten(self.reference_values), numbers, clean_history
        )
        parts = workers.over_ranges(
            lambda a, b: self._measure(self.place(sample[a:b])), len(sample), self.task_rows
        )
        wide, near, spacing, worst, surprise, _ = np.concatenate(parts, axis=1)
        # A mean steps in where nine rows in ten are copies, and 1 where all are.
        self._usual_distance = max(np.quantile(wide, 0.9), np.minimum(wide, 1).mean()) or 1.0
        self._local_bar = _LOCAL_BAR * _high(
            near / (spacing + _TIGHTEST * self._usual_distance), 1, 1.2
        )
        self._contradiction_bar = _BAR * _high(worst, _NORMAL_HIGH)
        self._lead_bar = _USUAL_LEAD * max(_FEW_ROWS / n, 1) ** 0.5
        self._surprise_bar = _BAR * _high(surprise, _NORMAL_HIGH)

    def _scaled(self, workers: Workers) -> np.ndarray:
        out = np.empty(self.cells.shape)

        def fill(a: int, b: int) -> None:
            np.subtract(scale_cells(self.cells[a:b], self._scales)[0], self._means, out=out[a:b])

        workers.over_ranges(fill, len(out), self.task_rows)
        return out

    @property
    def task_rows(self) -> int:
        return min(max(16, _VALUES_PER_TASK // self.cells.shape[1]), 4096)

    def place(self, cells: np.ndarray) -> Placed:
        cells = snap(cells, self._round_off)
        values, leads = scale_cells(cells, self._scales)
        values -= self._means
        gaps, own, surprises = np.isnan(values), values, None
        if self._categories:
            predicted, doubts, surprises = self._categories.context(cells)
            own = (values - predicted) / doubts
        if incomplete := gaps.any():
            fill_gaps(own, self._precision)
            if self._categories:
                np.copyto(values, own * doubts + predicted, where=gaps)
        residuals = np.abs(multiply(own, self._precision))
        residuals /= self._units
        if incomplete:
            residuals[gaps] = 0
        return Placed(values, residuals, surprises, leads)

    def whiten(self, values: np.ndarray) -> np.ndarray:
        return multiply(values, self._whitening)

    def _measure(self, placed: Placed) -> np.ndarray:
        """The three lines of `reference_distances`, then the worst residual, surprise and lead."""
        out = np.zeros((6, len(placed.values)))
        out[:3] = reference_distances(self.whiten(placed.values), self.references)
        out[3], out[5] = placed.residuals.max(axis=1), placed.leads.max(axis=1)
        if placed.surprises is not None:
            total = placed.surprises.sum(axis=1) + 2 * self.is_category.sum()
            out[0] += _CATEGORY_DISTANCE * total
            out[4] = placed.surprises.max(axis=1)
        return out

    def views(self, placed: Placed) -> np.ndarray:
        """How remote, locally outlying, contradictory, rare and extreme each row is."""
        wide, near, spacing, worst, surprise, lead = self._measure(placed)
        ratio = near / (spacing + _TIGHTEST * self._usual_distance) / self._local_bar
        local = np.minimum(np.square(ratio), _LOCAL_CEILING)
        contradictory = np.square(np.square(worst / self._contradiction_bar))
        rare = np.square(surprise / self._surprise_bar)
        # A gross error has a long lead and a residual; a long tail has only the lead.
        gross = np.square(np.square(np.minimum(lead / _GROSS_LEAD, 1.5)))
        extreme = lead / self._lead_bar + gross * contradictory
        return np.array([wide / self._usual_distance, local, contradictory, rare, extreme])

    def scores(self, cells: np.ndarray, workers: Workers) -> np.ndarray:
        def score(a: int, b: int) -> np.ndarray:
            return np.sqrt(np.sqrt(sum(np.square(np.square(self.views(self.place(cells[a:b])))))))

        return np.concatenate(workers.over_ranges(score, len(cells), self.task_rows, "Scoring"))


def _residual_spreads(residuals: np.ndarray, gaps: np.ndarray, least: np.ndarray) -> np.ndarray:
    """Real residuals have long tails, so a column's own set its unit. Ties set a floor to it."""
    ranks = (1 - 0.01 * (~gaps).mean(axis=0)) * (len(gaps) - 1)
    highs = np.sort(residuals, axis=0)[ranks.round().astype(np.int64), np.arange(len(ranks))]
    return np.maximum(highs / _NORMAL_HIGH, np.maximum(least, 0.5))


def _high(values: np.ndarray, least: float, most: float = 2.0) -> float:
    """The 99th percentile, or `most` times the 90th where many rows are outliers."""
    usual, high = np.quantile(values, [0.9, 0.99])
    return max(min(high, most * usual), least)

"""Seven views of a row, and the one score that they make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastoutlier._kernels.auto.linear import LowRank, multiply
from fastoutlier._kernels.auto.references import References, reference_distances
from fastoutlier._kernels.auto.scales import judge_cells
from fastoutlier._parallel import Workers
from fastoutlier.recipe.columns import Read, Reader
from fastoutlier.recipe.expectations import Expectations, expect
from fastoutlier.recipe.labels import Judge
from fastoutlier.recipe.references import ReferenceRows
from fastoutlier.recipe.vectors import VectorJudge

# A cluster counts as no tighter than this share of the usual wide distance.
_TIGHTEST = 0.01
# In whitened units, what one deviation of a category's rarity adds to a distance.
_CATEGORY_DISTANCE = 0.05
# A large local ratio says little more than a moderate one, and depends on the references drawn.
_LOCAL_CEILING = 3.0
_REMOTE_WEIGHT, _MISFIT_BAR = 1.2, 1.25
# Without it copies would score 0, and any other row many times as much.
_LEAST_SCORE = 0.4
_VALUES_PER_TASK, _FEWEST_TASK_ROWS = 1 << 16, 256


class Bars(NamedTuple):
    """The size at which each measure of a row begins to look odd."""

    distance: float = 1.0
    local: float = 1.0
    residual: float = 1.0
    rarity: float = 1.0
    lead: float = 1.0


class Placed(NamedTuple):
    """Rows beside what was expected of them."""

    read: Read
    expected: np.ndarray
    spreads: np.ndarray
    positions: np.ndarray  # a gap lies where it was expected
    rarities: np.ndarray  # (categories, rows)
    misfits: np.ndarray


def place(reader: Reader, model: Expectations, labels: list[Judge], cells: np.ndarray) -> Placed:
    read = reader.read(cells)
    expected, spreads = expect(model, reader, read)
    np.copyto(positions := read.positions, expected, where=np.isnan(positions))
    surprises = np.array([label.surprises(read.codes) for label in labels])
    surprises = surprises.reshape(-1, 2, len(cells))
    return Placed(read, expected, spreads, positions, surprises[:, 0], surprises[:, 1])


def local_ratios(near: np.ndarray, spacings: np.ndarray, usual_distance: float) -> np.ndarray:
    return near / (spacings + _TIGHTEST * usual_distance)


@dataclass(frozen=True, eq=False)
class Recipe:
    """All that is learnt from the training cells."""

    reader: Reader
    expectations: Expectations
    labels: list[Judge]
    vectors: list[VectorJudge]
    whitening: LowRank
    references: ReferenceRows
    bars: Bars

    @cached_property
    def _references(self) -> References:
        return self.references.laid_out()

    @cached_property
    def _gap_codes(self) -> np.ndarray:
        return self.reader.firsts[: self.reader.n_numbers]

    def place(self, cells: np.ndarray) -> Placed:
        return place(self.reader, self.expectations, self.labels, cells)

    def judge(self, placed: Placed, width: int) -> np.ndarray:
        read, out = placed.read, np.zeros((2, len(placed.expected), width))
        scales, bar = self.reader.columns.scales, self.bars.lead
        judge_cells(read.values, read.leads, placed.expected, placed.spreads, scales, bar, out)
        return out

    def measure(self, placed: Placed) -> np.ndarray:
        """The lines of `reference_distances` and `judge_cells`, the worst rarity and misfit."""
        read, out = placed.read, np.zeros((7, len(placed.positions)))
        out[:3] = reference_distances(multiply(placed.positions, self.whitening), self._references)
        out[3:5] = self.judge(placed, 1)[:, :, 0]
        # A gap of a new kind may be filled off its cluster.
        if (gaps := np.isnan(read.values)).any():
            doubts = gaps * placed.spreads * self.expectations.novelties[self._gap_codes]
            out[1] = np.maximum(out[1] - doubts.sum(axis=1), 0)
        if self.labels:
            out[0] += _CATEGORY_DISTANCE * sum(placed.rarities + 2)
            out[5], out[6] = placed.rarities.max(axis=0), placed.misfits.max(axis=0)
        return out

    def views(self, cells: np.ndarray, placed: Placed) -> np.ndarray:
        """How remote, locally outlying, contradictory, extreme, rare and misfitting each row is.

        A line for the strangeness of each vector follows.
        """
        wide, near, spacings, residual, extreme, rarity, misfit = self.measure(placed)
        bars, places = self.bars, self.reader.layout.vectors
        local = np.square(local_ratios(near, spacings, bars.distance) / bars.local)
        return np.array(
            [
                _REMOTE_WEIGHT * wide / bars.distance,
                np.minimum(local, _LOCAL_CEILING),
                _fourth(residual / bars.residual),
                extreme,
                np.square(rarity / bars.rarity),
                _fourth(misfit / _MISFIT_BAR),
                *(v.strangeness(cells[:, at]) for v, at in zip(self.vectors, places, strict=True)),
            ]
        )

    def scores(self, cells: np.ndarray, workers: Workers) -> np.ndarray:
        def score(part: np.ndarray) -> np.ndarray:
            return np.sqrt(
                np.sqrt(sum(_fourth(self.views(part, self.place(part))), _LEAST_SCORE**4))
            )

        return in_parts(score, cells, workers, "Scoring")


def in_parts(
    work: Callable[[np.ndarray], np.ndarray],
    cells: np.ndarray,
    workers: Workers,
    label: str | None = None,
) -> np.ndarray:
    """Join `work` over parts of the rows that fit a processor's cache."""
    size = min(max(_VALUES_PER_TASK // cells.shape[1], _FEWEST_TASK_ROWS), 4096)
    parts = workers.over_ranges(lambda a, b: work(cells[a:b]), len(cells), size, label)
    return np.concatenate(parts)


def _fourth(values: np.ndarray) -> np.ndarray:
    return np.square(np.square(values))

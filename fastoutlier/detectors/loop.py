"""Local outlier probabilities."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

from fastoutlier._kernels.scores.probabilities import excess, probability, spread, squared_excess
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector
from fastoutlier.detectors.state import FINITE


@dataclass(repr=False, eq=False, kw_only=True)
class LoOP(GraphDetector):
    """How far a row's spread passes that of its neighbours, on a scale from 0 to 1.

    Parameters and attributes are those of `LOF`, and:

    extent : how many standard deviations count as usual. A larger one lowers every score.
    """

    extent: float = 2.0

    _score = Score(probability, value=spread, factor=excess, term=squared_excess)
    _saved_as = {"values": "spreads", "summary": "mean_squared_excess", "setting": "extent"}

    def _declare(self, setting: Any) -> Score:
        if type(setting) is bool or not (isinstance(setting, Real) and 0 < float(setting) < FINITE):
            raise ValueError(f"extent must be a positive number; got {setting!r}.")
        return self._score._replace(constant=float(setting))

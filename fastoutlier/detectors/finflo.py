"""FINFLO: INFLO with pruning."""

import numpy as np

from fastoutlier._kernels.scores import density
from fastoutlier._kernels.scores.reverse import reverse_count
from fastoutlier._kernels.scores.view import Score
from fastoutlier.detectors.graph_detector import GraphDetector, GraphState


class FINFLO(GraphDetector):
    """INFLO that skips rows at the centre of their neighbourhood.

    Such a row is pruned, and scores at most 1. Of the others, only those with fewer reverse
    neighbours than the mean take them into account. Density is 1 / k-distance plus
    exp(-k-distance), so scores depend on the data's unit. Parameters are those of `LOF`.
    """

    _score = Score(
        density.finflo,
        value=density.finflo_length,
        factor=density.centroid_factor,
        term=reverse_count,
        wants_reverse=density.has_few_reverse,
        counts_reverse=True,
        reads_densities=True,
    )
    _saved_as = {"reverse_counts": "reverse_counts", "factors": "centroid_factors"}

    def _adopt(self, state: GraphState) -> np.ndarray:
        weights = state.training.weights
        mean_count = float(state.reverse_counts @ weights / weights.sum())
        return super()._adopt(state._replace(summary=mean_count))

    @property
    def pruned_(self) -> np.ndarray:
        """Whether each training row was pruned."""
        return self._for_each_row("pruned", lambda state: density.is_pruned(state.factors))

    @property
    def centroid_factors_(self) -> np.ndarray:
        """The mean k-distance of each training row's neighbours, over its own."""
        return self._for_each_row("factors", lambda state: state.factors)

    @property
    def reverse_counts_(self) -> np.ndarray:
        """How many rows have each training row as a neighbour."""
        return self._for_each_row("counts", lambda state: state.reverse_counts)

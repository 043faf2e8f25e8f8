"""Sorted scores, each of which may count many times."""

from typing import Any, Literal

import numpy as np


class Ranking:
    """Reads as the sorted array of the repeated scores would, without making it."""

    def __init__(self, scores: np.ndarray, counts: np.ndarray | None = None) -> None:
        self._starts = None
        if counts is None:
            self._scores = np.sort(scores)
        else:
            order = np.argsort(scores)
            self._scores, self._starts = scores[order], np.append(0, np.cumsum(counts[order]))

    def __len__(self) -> int:
        return len(self._scores) if self._starts is None else int(self._starts[-1])

    def __getitem__(self, places: Any) -> Any:
        """The scores at these places, none of which is negative."""
        if self._starts is not None:
            places = self._starts.searchsorted(places, "right") - 1
        return self._scores[places]

    def searchsorted(self, values: Any, side: Literal["left", "right"] = "left") -> Any:
        places = self._scores.searchsorted(values, side)
        return places if self._starts is None else self._starts[places]

    def quantile(self, share: float) -> float:
        below, part = divmod(share * (len(self) - 1), 1)
        return float(
            np.quantile(self[np.minimum([int(below), int(below) + 1], len(self) - 1)], part)
        )

"""What the detectors share that read more of the neighbour lists than a graph score may."""

from dataclasses import dataclass

from fastoutlier.detectors.measuring import SearchingDetector


@dataclass(repr=False, eq=False)
class ListDetector(SearchingDetector):
    _takes_sparse = False

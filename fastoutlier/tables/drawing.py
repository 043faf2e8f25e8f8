"""A table's cells as finite numbers that a picture can show."""

import numpy as np

from fastoutlier.tables.encoding import Encoding
from fastoutlier.tables.features import Features


def drawable(
    encoding: Encoding, cells: np.ndarray, features: Features | None = None
) -> tuple[np.ndarray, list[str] | None]:
    """One or two number columns in their own units, with their names. Else nameless features."""
    features = features or Features.of(cells, encoding, scale=True)
    if encoding.width <= 2 and encoding.is_number.all():
        return features.filled(cells), encoding.used
    return features.apply(cells), None

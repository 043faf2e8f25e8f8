"""Where a group's numbers go together otherwise than those of all rows, maps it onto them."""

import numpy as np

MOST_COLUMNS = 32
_CLIP = 2.5  # spreads, so that outliers can't make a relation
_SURE = 5.0  # standard errors by which some correlation must differ


def learn_maps(scaled: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A matrix for each group and one for all rows, or none if no group needs one.

    `scaled` holds the numbers on their groups' terms, group after group.
    """
    width = scaled.shape[1]
    if not (1 < width <= MOST_COLUMNS and len(sizes)):
        return np.empty((0, width, width))
    values = np.nan_to_num(scaled[: sizes.sum()], posinf=0).clip(-_CLIP, _CLIP).T.copy()
    starts, eye = np.cumsum(sizes) - sizes, np.eye(width)
    values -= np.repeat(np.add.reduceat(values, starts, axis=1) / sizes, sizes, axis=1)
    products = np.empty((len(sizes), width, width))
    for i, j in zip(*np.triu_indices(width), strict=True):
        products[:, i, j] = products[:, j, i] = np.add.reduceat(values[i] * values[j], starts)
    own, pooled = _correlations(products), _correlations(products.sum(axis=0)[None])
    errors = np.abs(np.arctanh(0.999 * own) - np.arctanh(0.999 * pooled)).max(axis=(1, 2))
    if not (differs := errors * np.sqrt(sizes - 3) > _SURE).any():
        return np.empty((0, width, width))
    doubt = (width / (sizes[differs] + width))[:, None, None] / 2
    maps = np.tile(eye, (len(sizes) + 1, 1, 1))
    own, pooled = (1 - doubt) * own[differs] + doubt * eye, 0.99 * pooled + 0.01 * eye
    maps[:-1][differs] = _power(own, -0.5) @ _power(pooled, 0.5)
    return maps


def mapped(scaled: np.ndarray, maps: np.ndarray) -> np.ndarray:
    """Each row times its own matrix. A gap or a stray word stays, and counts as 0 for the rest."""
    known, out = np.nan_to_num(scaled, posinf=0), np.zeros(scaled.shape)
    for column in range(scaled.shape[1]):  # in order, so that a row's bits are its own
        out += known[:, column, None] * maps[:, column]
    return np.where(np.isfinite(scaled), out, scaled)


def _correlations(products: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.maximum(products.diagonal(axis1=1, axis2=2), 1e-300))
    out = products / sizes[:, None] / sizes[:, :, None]
    return np.where(np.eye(out.shape[1], dtype=bool), 1.0, out)


def _power(matrices: np.ndarray, power: float) -> np.ndarray:
    values, axes = np.linalg.eigh(matrices)
    return (axes * values[:, None] ** power) @ axes.transpose(0, 2, 1)

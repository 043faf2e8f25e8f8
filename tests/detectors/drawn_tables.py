"""Seeded tables of many families, sizes and widths, clean or with gross rows."""

from typing import NamedTuple

import numpy as np


def between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def correlated(rng, n, width):
    factors = rng.integers(1, 6)
    shared = rng.normal(size=(n, factors)) @ rng.normal(size=(factors, width))
    return shared + between(rng, 0.05, 2) * rng.normal(size=(n, width))


def clusters(rng, n, width):
    count = rng.integers(2, 9)
    own = rng.choice(count, n, p=rng.dirichlet([5] * count))
    spreads = rng.uniform(0.5, 2, (count, 1))
    return rng.normal(0, 6, (count, width))[own] + spreads[own] * rng.normal(size=(n, width))


def curves(rng, n, width):
    phases = rng.random((n, 1)) * rng.uniform(0, 8, width) + rng.uniform(0, 7, width)
    return np.sin(phases) + between(rng, 0.003, 0.2) * rng.normal(size=(n, width))


def categories(rng, n, width):
    """A few skewed categories, as 0/1 columns."""
    size = rng.integers(2, 9)
    codes = rng.choice(size, (n, -(-width // size)), p=rng.dirichlet([1] * size))
    return np.eye(size)[codes].reshape(n, -1)[:, :width]


def shaped(draw):
    return lambda rng, n, width: draw(rng, (n, width))


# The default rule was designed on these...
DESIGN = {
    "normal": shaped(lambda rng, shape: rng.normal(size=shape)),
    "student": shaped(lambda rng, shape: rng.standard_t(between(rng, 2, 10), shape)),
    "lognormal": shaped(lambda rng, shape: rng.lognormal(0, rng.uniform(0.3, 1.5), shape)),
    "poisson": shaped(lambda rng, shape: rng.poisson(between(rng, 0.2, 30), shape)),
    "rounded": shaped(lambda rng, shape: rng.normal(0, between(rng, 0.5, 10), shape).round()),
    "mostly zero": shaped(
        lambda rng, shape: rng.lognormal(size=shape) * (rng.random(shape) < rng.uniform(0.05, 0.5))
    ),
    "booleans": shaped(lambda rng, shape: rng.random(shape) < between(rng, 0.01, 0.5)),
    "clusters": clusters,
    "curves": curves,
}
# ...and scored on these.
HELD_OUT = {
    "uniform": shaped(lambda rng, shape: rng.random(shape)),
    "laplace": shaped(lambda rng, shape: rng.laplace(size=shape)),
    "pareto": shaped(lambda rng, shape: rng.pareto(rng.uniform(2, 6), shape)),
    "gamma": shaped(lambda rng, shape: rng.gamma(between(rng, 0.5, 5), size=shape)),
    "overdispersed": shaped(
        lambda rng, shape: rng.negative_binomial(2, rng.uniform(0.1, 0.8), shape)
    ),
    "ratings": shaped(lambda rng, shape: 1 + rng.choice(5, shape, p=rng.dirichlet([3] * 5))),
    "rare claims": shaped(
        lambda rng, shape: (
            rng.gamma(2, 100, shape).round() * (rng.random(shape) < rng.uniform(0.05, 0.3))
        )
    ),
    "categories": categories,
    "correlated": correlated,
}
FAMILIES = DESIGN | HELD_OUT


class Drawn(NamedTuple):
    family: str
    clean: np.ndarray
    spoilt: np.ndarray  # the same, but for its first rows
    n_gross: int


def draw(seed, families=FAMILIES, most_rows=20_000, most_columns=500, most_cells=2_000_000):
    rng = np.random.default_rng(seed)
    family, n = list(families)[seed % len(families)], int(between(rng, 10, most_rows + 1))
    width = min(int(between(rng, 1, most_columns + 1)), most_cells // n)
    X = families[family](rng, n, width).astype(float)
    count = max(int(rng.uniform(0, 0.2) * n), 1) if rng.random() < 0.7 else 1
    return Drawn(family, X, with_gross_rows(rng, X, count), count)


def with_gross_rows(rng, X, count):
    """The first rows, moved 10 to 1,000 times the table's extent away.

    They move in all columns, in one that they share, or each in its own.
    """
    extent, spoilt = np.linalg.norm(np.ptp(X, axis=0)) or 1.0, X.copy()
    varying = np.flatnonzero(np.ptp(X[count:], axis=0))  # a constant has no scale to be far in
    lengths = extent * between(rng, 10, 100) * rng.uniform(1, 10, count)
    if (kind := rng.integers(3)) == 0 or not len(varying):
        spoilt[:count] += lengths[:, None] * rng.choice([-1, 1], (count, X.shape[1]))
    else:
        spoilt[np.arange(count), rng.choice(varying, 1 if kind == 1 else count)] += lengths
    return spoilt

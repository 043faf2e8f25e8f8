"""Seeded tables without outliers, of the kinds on which default labels go wrong."""

KINDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.random(shape),
    "rounded": lambda rng, shape: (rng.normal(size=shape) * rng.choice([1, 2, 10])).round(),
    "counts": lambda rng, shape: rng.poisson(rng.choice([0.3, 1, 3, 10]), shape),
    "ratings": lambda rng, shape: 1 + rng.choice(5, shape, p=rng.dirichlet([3] * 5)),
    "yes/no": lambda rng, shape: rng.random(shape) < rng.choice([0.03, 0.1, 0.3, 0.5]),
}

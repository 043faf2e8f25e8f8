"""Learns the recipe: each column from all rows, and how the columns relate from a sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastoutlier._kernels.auto.linear import multiply
from fastoutlier._memory import require_memory
from fastoutlier._parallel import Workers
from fastoutlier.recipe.columns import Layout, Reader, learn_columns, without_round_off
from fastoutlier.recipe.correlations import learn_whitening
from fastoutlier.recipe.expectations import learn_expectations
from fastoutlier.recipe.labels import Judge, learn_label
from fastoutlier.recipe.recipe import Bars, Recipe, in_parts, local_ratios, place
from fastoutlier.recipe.references import learn_references
from fastoutlier.recipe.vectors import VectorJudge, learn_vector
from fastoutlier.space.sampling import sample_by_value
from fastoutlier.tables.encoding import Encoding

_SAMPLE_ROWS, _SAMPLE_VALUES, _ROWS_PER_LABEL = 8192, 1 << 21, 12
# Fewer references lose little, so large tables take the speed.
_REFERENCES, _FEWER_REFERENCES, _MANY_ROWS = 1024, 448, 100_000
# A row with a longer lead is no example of a usual one.
_FAR_LEAD = 0.3
# A view is 1 at this multiple of its 99th percentile.
_RARITY_BAR, _LOCAL_BAR, _RESIDUAL_BAR = 1.2, 1.15, 1.06
_NORMAL_HIGH = 2.58  # the 99th percentile of a normal deviation's size
_USUAL_LEAD = 0.3
_FEW_ROWS = 300  # with fewer, the usual range is narrow and unsure


def learn_recipe(
    cells: np.ndarray,
    encoding: Encoding,
    random: np.random.RandomState,
    clean_history: bool,
    workers: Workers,
) -> Recipe:
    (n, width), layout, workers = (
        cells.shape,
        Layout(encoding.kinds),
        workers._replace(progress=False),
    )
    count = _REFERENCES if n <= _MANY_ROWS else _FEWER_REFERENCES
    require_memory(
        8 * cells.size * (len(layout.numbers) < width)
        + 64 * n * workers.threads
        + 200 * min(n, count) * width,
        f"Scoring {n:,} rows of {width:,} columns",
        "Fit on a sample, and score the other rows with score_samples.",
    )
    longitudes = encoding.find_places(cells)[:, 1]
    cells, round_off = without_round_off(cells, layout, workers)
    # Other cells cost less than numbers do, which each get tables.
    size = max(min(_SAMPLE_ROWS, _SAMPLE_VALUES // max(len(layout.numbers), width // 3, 1)), count)
    most_labels = int(np.fmax.reduce(cells[:, layout.categories], axis=None, initial=0))
    # Side by side, since the first takes one thread.
    steps: list[Any] = [
        lambda: sample_by_value(cells, max(size, _ROWS_PER_LABEL * most_labels), random),
        lambda: learn_columns(cells, layout, round_off, clean_history, workers, longitudes),
    ]
    chosen, columns = workers.map(lambda step: step(), steps)
    reader, sample = Reader(layout, columns), _thinned(chosen, size, random)
    # Each half of the sample covers the table.
    sample = cells[np.append(sample[::2], sample[1::2])]
    rows = reader.read(sample)
    many = rows if len(chosen) == len(sample) else reader.read(cells[chosen])
    expectations = learn_expectations(reader, many, rows, workers)
    labels = workers.map(
        lambda at: Judge(learn_label(reader, at, cells, many, rows), reader, at),
        range(len(layout.categories)),
    )
    vectors = [VectorJudge(learn_vector(sample[:, at], random, workers)) for at in layout.vectors]

    n_far = (rows.leads > _FAR_LEAD).sum(axis=1)
    if not clean_history and (is_usual := n_far <= np.median(n_far)).sum() in range(2, len(sample)):
        sample = sample[is_usual]
    positions = place(reader, expectations, [], sample).positions
    whitening = learn_whitening(positions, columns.concealed)
    points = multiply(_thinned(positions, count, random), whitening)
    references = learn_references(points, clean_history)
    recipe = Recipe(reader, expectations, labels, vectors, whitening, references, Bars())
    measures = in_parts(lambda part: recipe.measure(recipe.place(part)).T, sample, workers)
    return replace(recipe, bars=_bars(measures.T, n))


def _thinned(items: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    """One at random from each of `count` equal stretches."""
    if len(items) <= count:
        return items
    edges = np.arange(count + 1) * len(items) // count
    return items[random.randint(edges[:-1], edges[1:])]


def _bars(measures: np.ndarray, n_rows: int) -> Bars:
    wide, near, spacings, residual, _, rarity, _ = measures
    # The others step in where nine rows in ten are copies, and 1 where all are.
    usual, high = np.quantile(wide, [0.9, 0.97])
    distance = float(max(usual, high / 4, np.minimum(wide, 1).mean())) or 1.0
    return Bars(
        distance,
        _LOCAL_BAR * _high(local_ratios(near, spacings, distance), 1, 1.2),
        _RESIDUAL_BAR * _high(residual, 1),
        _RARITY_BAR * _high(rarity, _NORMAL_HIGH),
        _USUAL_LEAD * max(_FEW_ROWS / n_rows, 1) ** 0.5,
    )


def _high(values: np.ndarray, least: float, most: float = 2.0) -> float:
    """The 99th percentile, or `most` times the 90th where many rows are outliers."""
    usual, high = np.quantile(values, [0.9, 0.99])
    return float(max(min(high, most * usual), least))

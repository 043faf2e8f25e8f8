"""What is saved of AutoDetector's recipe. Kernels index by it, so loading checks every position."""

from typing import Any

import numpy as np

from fastoutlier._kernels.auto.linear import LowRank
from fastoutlier._kernels.auto.lookups import FOLDS, UNUSED, WHOLE, Lookups
from fastoutlier._kernels.auto.scales import KNOTS, Scales
from fastoutlier.detectors.state import TINY
from fastoutlier.persistence.record import LARGEST_COUNT, Record, Tree
from fastoutlier.persistence.round_off import pack_round_off, unpack_round_off
from fastoutlier.recipe.boosting import DEPTH, line_offsets
from fastoutlier.recipe.columns import Columns, Layout, Reader
from fastoutlier.recipe.expectations import Expectations
from fastoutlier.recipe.labels import Judge, Label
from fastoutlier.recipe.recipe import Bars, Recipe
from fastoutlier.recipe.references import ReferenceRows
from fastoutlier.recipe.scales import bins_of
from fastoutlier.recipe.vectors import LEAST_RANGE, Vector, VectorJudge, distinct_rows
from fastoutlier.tables.encoding import Encoding

# Fields that follow from the others, or depend on the processor.
_DERIVED = ("round_off", "bins", "offsets", "diagonal", "left_blocks", "right_blocks", "n_labels")
_LONGEST_STEP = 100.0
_SMALL, _LARGE = 1e-12, 1e12  # the range of anything on the common scale


def pack_recipe(recipe: Recipe) -> Tree:
    return {
        **pack_round_off(recipe.reader.columns.round_off),
        "columns": _pack(recipe.reader.columns),
        "labels": [_pack(judge.label) for judge in recipe.labels],
        "vectors": [_pack(judge.vector) for judge in recipe.vectors],
        **{
            n: _pack(getattr(recipe, n))
            for n in ("expectations", "whitening", "references", "bars")
        },
    }


def _pack(part: Any) -> Any:
    if not hasattr(part, "_fields"):
        return part
    return {name: _pack(getattr(part, name)) for name in part._fields if name not in _DERIVED}


def unpack_recipe(saved: Record, encoding: Encoding) -> Recipe:
    layout, labels, vectors = (
        Layout(encoding.kinds),
        saved.records("labels"),
        saved.records("vectors"),
    )
    fit = (len(labels), len(vectors)) == (len(layout.categories), len(layout.vectors))
    saved.require(fit, "has labels or vectors that don't fit the columns")
    n_labels = np.array([len(own.array("counts", np.int64, (None,))) - 2 for own in labels], int)
    known = encoding.n_values[layout.categories]
    saved.require(((n_labels >= 0) & (n_labels <= known)).all(), "don't fit the columns", "labels")
    reader = Reader(layout, _columns(saved, layout, n_labels))
    return Recipe(
        reader,
        _expectations(saved.record("expectations"), reader),
        [Judge(_label(own, reader.sizes), reader, at) for at, own in enumerate(labels)],
        [
            VectorJudge(_vector(own, at.stop - at.start))
            for own, at in zip(vectors, layout.vectors, strict=True)
        ],
        _low_rank(saved.record("whitening"), reader.n_numbers),
        _references(saved.record("references"), reader.n_numbers),
        Bars(*(saved.record("bars").number(name, TINY) for name in Bars._fields)),
    )


def _floats(saved: Record, name: str, *shape: int | None, low: float = -_LARGE) -> np.ndarray:
    return saved.array(name, np.float64, shape, low, _LARGE)


def _columns(recipe: Record, layout: Layout, n_labels: np.ndarray) -> Columns:
    saved, n_plain = recipe.record("columns"), max(len(layout.numbers), 1)
    pairs = saved.array("pairs", np.int64, (None, 2), 0, len(layout.dates) - 1)
    n, scales = n_plain + len(pairs), saved.record("scales")
    knots = scales.array("knots", np.float64, (n, KNOTS), high=np.inf)
    is_rising = (knots[:, 1:] > knots[:, :-1]) | (knots[:, 1:] == np.inf)
    has_ends = np.isfinite(knots[:, 0]).all() and np.isinf(knots[:, -1]).all()
    scales.require(is_rising.all() and has_ends, "don't rise to infinity", "knots")
    meridians = np.full((2, n_plain), np.nan)
    if saved.has("meridians"):
        meridians = saved.array("meridians", np.float64, (2, n_plain), -720, 720, gaps=True)
    return Columns(
        unpack_round_off(recipe, n_plain),
        _floats(saved, "clocks", 2, n_plain, low=0),
        meridians,
        Scales(
            knots,
            _floats(scales, "heights", n, KNOTS, 2),
            scales.array("edges", np.float64, (n, 2)),
            scales.array("units", np.float64, (n,), TINY),
            scales.array("shared", np.float64, (n, 2), 0),
            _floats(scales, "alarms", n, 2, low=0),
            bins_of(knots),
        ),
        _floats(saved, "concealed", n, low=0),
        _floats(saved, "word_leads", n, low=0),
        pairs,
        _floats(saved, "negative_leads", len(pairs), low=0),
        saved.array("late_dates", np.float64, (None,)),
        n_labels,
    )


def _expectations(saved: Record, reader: Reader) -> Expectations:
    n, sizes = reader.n_numbers, reader.sizes
    groups = _lookups(saved.record("groups"), None, sizes)
    predictors = saved.array("predictors", np.int64, (n, None), 0, len(sizes) - 2)
    return Expectations(
        groups,
        _low_rank(saved.record("precision"), n + len(groups.starts) - 1),
        _lookups(saved.record("curves"), n + 1, sizes),
        _lookups(saved.record("variances"), n + 1, sizes),
        saved.array("usual_variances", np.float64, (n,), -100, 100),
        _floats(saved, "novelties", int(sizes.sum()), low=0),
        predictors,
        _floats(saved, "reliances", *predictors.shape, low=0),
        _floats(saved, "units", 2, n, low=_SMALL),
    )


def _lookups(saved: Record, n_starts: int | None, sizes: np.ndarray) -> Lookups:
    splits = saved.array("splits", np.int32, (None, DEPTH, 2), min(UNUSED, WHOLE))
    saved.require((splits[:, :, 0] < len(sizes)).all(), "names no feature", "splits")
    starts = saved.array("starts", np.int64, (n_starts,), 0, len(splits))
    saved.require(len(starts) and (np.diff(starts) >= 0).all(), "is empty or unsorted", "starts")
    offsets = line_offsets(splits, sizes)
    lines = saved.array("lines", np.float32, (offsets[-1], FOLDS), -_LONGEST_STEP, _LONGEST_STEP)
    return Lookups(starts, splits, offsets.astype(np.int64), lines)


def _low_rank(saved: Record, size: int) -> LowRank:
    left = _floats(saved, "left", size, None)
    matrix = LowRank.of_factors(
        _floats(saved, "base", size), left, _floats(saved, "right", *left.shape)
    )
    saved.require(left.size and (matrix.diagonal > 0).all(), "is empty or not positive")
    return matrix


def _label(saved: Record, sizes: np.ndarray) -> Label:
    counts = saved.array("counts", np.int64, (None,), 0, LARGEST_COUNT >> 31)
    partner = saved.integer("partner", 0, len(sizes) - 2)
    keys = saved.array("keys", np.int64, (None,), 0, sizes[partner] * len(counts) - 1)
    together = saved.array("together", np.int64, keys.shape, 1, LARGEST_COUNT >> 31)
    prior, unit = (saved.number(name, _SMALL, _LARGE) for name in ("prior", "unit"))
    return Label(counts, partner, keys, together, prior, unit)


def _vector(saved: Record, size: int) -> Vector:
    references = saved.array("references", np.float32, (None, size), -_LARGE, _LARGE)
    is_sound = 0 < len(references) == len(distinct_rows(references))
    saved.require(is_sound, "is empty or holds copies", "references")
    return Vector(
        saved.array("centre", np.float64, (size,)),
        saved.number("scale", TINY),
        saved.array("widths", np.float64, (size,), 1),
        references,
        _floats(saved, "usual", 3, low=0),
        _floats(saved, "ranges", 3, low=LEAST_RANGE),
    )


def _references(saved: Record, width: int) -> ReferenceRows:
    points = saved.array("points", np.float32, (None, width), -_LARGE, _LARGE)
    is_central = saved.array("is_central", np.bool_, (len(points),))
    near = saved.integer("near", 1)
    wide = saved.integer("wide", near, int(is_central.sum()) - 1)
    return ReferenceRows(
        points, near, wide, _floats(saved, "spacings", len(points), low=0), is_central
    )

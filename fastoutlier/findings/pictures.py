"""Lays out the small pictures of a report's page, as SVG shapes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastoutlier.findings.causes import Cause
from fastoutlier.findings.flagged import Flagged
from fastoutlier.findings.reasons import WHOLE_ROW
from fastoutlier.findings.words import clipped, kind_of, own_values, shown
from fastoutlier.tables.columns import CategoryColumn, VectorColumn

_WIDTH, _MARGIN = 380, 8
_BINS, _SCORE_BINS, _LABELS = 48, 90, 5


@dataclass
class Picture:
    """Each shape is a tag, its attributes and its text."""

    title: str
    width: int
    height: int
    shapes: list[tuple[str, dict[str, Any], str]] = field(default_factory=list)

    def add(self, tag: str, style: str | None = None, **sizes: float) -> None:
        rounded = {name: f"{size:.4g}" for name, size in sizes.items()}
        self.shapes.append((tag, {"class": style, **rounded}, ""))

    def write(self, text: str, x: float, y: float, anchor: str = "start") -> None:
        self.shapes.append(("text", {"x": round(x), "y": y, "text-anchor": anchor}, text))


def score_text(score: float) -> str:
    return f"{score:,.0f}" if 1000 <= abs(score) < 1e9 else f"{score:.4g}"


def cause_picture(flagged: Flagged, cause: Cause) -> Picture:
    """The cause's column, or the scores where it has none that can be drawn."""
    encoding, at = flagged.encoding, cause.column
    if not encoding or at == WHOLE_ROW or isinstance(column := encoding.columns[at], VectorColumn):
        step = 1 + len(flagged.all_scores) // 20_000
        normal = flagged.all_scores[::step]
        normal = normal[normal < flagged.scores[-1]]
        return _along_an_axis("score", normal, flagged.scores[cause.rows], score_text, "infinite")
    normal, own = (cells[:, encoding.starts[at]] for cells in (flagged.normal, flagged.cells))
    name, own = clipped(column.name, 40), own[cause.rows]

    def label(cell: float) -> str:
        value = own_values(column, np.array([cell]))[0]
        return "a new value" if value is None and cell >= 0 else shown(value)

    if isinstance(column, CategoryColumn):
        return _by_label(name, normal, own, label)
    return _along_an_axis(name, normal, own, label, f"not a {kind_of(column)}")


def _along_an_axis(
    name: str, normal: np.ndarray, own: np.ndarray, label: Callable[[float], str], stray: str
) -> Picture:
    picture, base = Picture(f"The normal and the flagged values of {name}", _WIDTH, 74), 52
    picture.write(name, _MARGIN, 11)
    tests = {"missing": np.isnan, stray: np.isinf}
    apart = {text: test(normal).sum() for text, test in tests.items() if test(own).any()}
    normal, own = normal[np.isfinite(normal)], own[np.isfinite(own)]
    right, both = _WIDTH - _MARGIN - 80 * len(apart), np.append(normal, own)
    low, high = (both.min(), both.max()) if len(both) else (0.0, 0.0)
    counts = _counts(_shares(normal, low, high), _BINS)
    tallest, span = max(1, counts.max(), *apart.values()), right - _MARGIN

    def bar(x: float, count: int) -> None:
        if count:
            tall = max(1.5, 34 * count / tallest)
            picture.add("rect", "normal", x=x, y=base - tall, width=span / _BINS, height=tall)

    for nth, count in enumerate(counts):
        bar(_MARGIN + span * nth / _BINS, count)
    picture.add("line", x1=_MARGIN, x2=right, y1=base, y2=base)
    for x in np.unique(np.round(_shares(own, low, high) * 80)) * span / 80:
        picture.add("circle", "flagged", cx=_MARGIN + x, cy=base, r=4)
    if low < high:
        picture.write(label(low), _MARGIN, 69)
        picture.write(label(high), right, 69, "end")
    elif len(both):
        picture.write(label(low), _MARGIN + span / 2, 69, "middle")
    for nth, (text, count) in enumerate(apart.items()):  # these have no place on the axis
        x = right + 45 + 80 * nth
        bar(x - span / _BINS / 2, count)
        picture.add("circle", "flagged", cx=x, cy=base, r=4)
        picture.write(text, x, 69, "middle")
    return picture


def _by_label(
    name: str, normal: np.ndarray, own: np.ndarray, label: Callable[[float], str]
) -> Picture:
    normal, own = np.nan_to_num(normal, nan=-1), np.nan_to_num(own, nan=-1)
    marked = _commonest(own)[: _LABELS - 2]
    codes = [*dict.fromkeys([*marked, *_commonest(normal)[:_LABELS]])][:_LABELS]
    shares = {code: (normal == code).sum() / max(len(normal), 1) for code in codes}
    picture = Picture(f"The normal and the flagged values of {name}", _WIDTH, 18 + 13 * len(codes))
    picture.write(name, _MARGIN, 11)
    for nth, code in enumerate(sorted(codes, key=lambda code: -shares[code])):
        y, long = 25 + 13 * nth, 160 * shares[code] / (max(shares.values()) or 1)
        picture.write(clipped(label(np.nan if code < 0 else code), 22), 150, y, "end")
        picture.add("rect", "normal", x=168, y=y - 8, width=long, height=9)
        picture.write(f"{100 * shares[code]:.3g}%", 172 + long, y)
        if (own == code).any():
            picture.add("circle", "flagged", cx=159, cy=y - 3.5, r=4)
    return picture


def scores_picture(scores: np.ndarray, thresholds: tuple[float, float]) -> Picture:
    """A histogram with both thresholds. Infinite scores count in its last bar."""
    picture, base = Picture("The scores, and both thresholds", 760, 170), 148
    finite = np.append(scores, thresholds)
    finite = finite[np.isfinite(finite)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    # The axis is logarithmic beyond the threshold, or one gross error would squash the rest.
    unit = thresholds[0] - low if low < thresholds[0] < np.inf else (high - low) or 1.0
    span, reach = picture.width - 2 * _MARGIN, np.log1p((high - low) / unit)

    def shares(values: Any) -> np.ndarray:
        return _shares(np.log1p((np.clip(values, low, high) - low) / unit), 0, reach)

    parts = {"normal": scores[scores <= thresholds[0]], "flagged": scores[scores > thresholds[0]]}
    heights = {style: np.log1p(_counts(shares(part), _SCORE_BINS)) for style, part in parts.items()}
    tallest, step = max(part.max() for part in heights.values()), span / _SCORE_BINS
    for style, part in heights.items():
        for nth in np.flatnonzero(part):
            x, tall = _MARGIN + int(nth) * step, 112 * part[nth] / tallest
            picture.add("rect", style, x=x, y=base - tall, width=step - 1, height=tall)
    picture.add("line", x1=_MARGIN, x2=_MARGIN + span, y1=base, y2=base)
    for share, anchor in (0, "start"), (0.25, "middle"), (0.5, "middle"), (0.75, "middle"):
        if reach:
            tick = low + unit * np.expm1(share * reach)
            picture.write(score_text(tick), _MARGIN + share * span, 164, anchor)
    picture.write(score_text(high), _MARGIN + span, 164, "end")
    for name, threshold, y in zip(("possible", "clear"), thresholds, (12, 27), strict=True):
        if np.isfinite(threshold):
            x = _MARGIN + span * float(shares(threshold))
            picture.add("line", "threshold", x1=x, x2=x, y1=y - 9, y2=base)
            side, anchor = (5, "start") if x < span - 150 else (-5, "end")
            picture.write(f"{name} above {score_text(threshold)}", x + side, y, anchor)
    return picture


def _shares(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - low) / (high - low) if low < high else np.full(np.shape(values), 0.5)


def _counts(shares: np.ndarray, bins: int) -> np.ndarray:
    return np.bincount(np.minimum((shares * bins).astype(np.int64), bins - 1), minlength=bins)


def _commonest(codes: np.ndarray) -> np.ndarray:
    values, counts = np.unique(codes, return_counts=True)
    return values[np.argsort(-counts, kind="stable")]

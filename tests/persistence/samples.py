"""A small model of each kind.

The files in version1/ stand for users' files, so they are never written again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import fastoutlier
from fastoutlier import (
    FINFLO,
    KNN,
    KNNFS,
    LOF,
    PCOD,
    FeatureBagging,
    FlowDetector,
    SlidingWindow,
    TableModel,
)

FIXTURES = Path(__file__).parent / "version1"

# Whole numbers, with copies and ties, from arithmetic that no library release can change.
VALUES = (np.arange(180) ** 3 % 101 % 6 + 1.0).reshape(60, 3)
OLD, NEW = VALUES[:40], VALUES[40:] + np.arange(20)[:, None] % 2 / 3
TIMES = pd.date_range("2024-03-01", periods=120, freq="6h", tz="Europe/Oslo")
COUNTS, SITES = 100 + 3 * VALUES.ravel()[:120], np.array(["Ring", "Ring", "Køge"] * 40)


def _table(rows):
    return pd.DataFrame(
        {"x": rows[:, 0], "y": rows[:, 1], "kind": np.where(rows[:, 2] > 3, "a", "b")}
    )


def _table_model():
    return TableModel(LOF(5)).fit(_table(OLD))


def _window():
    window = SlidingWindow(KNN(3), 16)
    window.update(OLD)
    return window


def _flows():
    detector = FlowDetector("12h", "6h", "7D", library_size=6)
    detector.update(TIMES[:90], COUNTS[:90], SITES[:90])
    return detector


SAMPLES = {
    **{
        name.lower(): lambda name=name: getattr(fastoutlier, name)(5).fit(OLD)
        for name in ("LOF", "INFLO", "ODIN", "ABOD")
    },
    "finflo": lambda: FINFLO(5, metric="cosine").fit(OLD),
    "knn": lambda: KNN(5, method="mean", contamination=0.1).fit(OLD),
    "pcod": lambda: PCOD(3).fit(OLD),
    "bagging": lambda: FeatureBagging(KNN(3), n_estimators=2).fit(OLD),
    "auto": lambda: fastoutlier.AutoDetector().fit(OLD),
    "table": _table_model,
    "window": _window,
    "knnfs": lambda: KNNFS(3, 0.01).fit(OLD),
    "flows": _flows,
}


def next_scores(model):
    """What the model makes of rows that it hasn't seen."""
    if isinstance(model, FlowDetector):
        return model.detect(TIMES[90:], COUNTS[90:], SITES[90:])["score"].to_numpy()
    if isinstance(model, TableModel):
        return model.outlier_scores(_table(NEW))
    return model.update(NEW) if hasattr(model, "update") else -model.score_samples(NEW)

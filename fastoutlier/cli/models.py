"""Builds or loads the model that the options describe."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

import fastoutlier
from fastoutlier._names import DETECTORS
from fastoutlier.cli.files import choose_columns
from fastoutlier.cli.results import RESULT_COLUMNS
from fastoutlier.cli.settings import FitSettings, RunSettings
from fastoutlier.detectors.base import Detector
from fastoutlier.tables.batch import distinct_names, fold, listed
from fastoutlier.tables.encoding import Encoding, NumberColumn
from fastoutlier.tables.model import TableModel
from fastoutlier.tables.reading import Table
from fastoutlier.tables.roles import Choices

_PARAMETER_OF = {
    "neighbors": "n_neighbors",
    "metric": "metric",
    "search": "search",
    "threshold": "threshold",
    "contamination": "contamination",
}


def build_detector(fit: FitSettings, run: RunSettings) -> Detector:
    name = fit.detector or "auto"
    detector = getattr(fastoutlier, DETECTORS[name])(n_jobs=run.jobs, progress=run.progress)
    accepted = detector.get_params()
    for option, parameter in _PARAMETER_OF.items():
        if (value := getattr(fit, option)) is not None:
            if parameter not in accepted:
                raise ValueError(
                    f"The {name} detector takes no --{option}. Name another, as in --detector lof."
                )
            detector.set_params(**{parameter: value})
    accepted.pop("estimator", None)  # no text can spell one
    for setting in fit.param:
        parameter, equals, text = setting.partition("=")
        if not equals or parameter not in accepted:
            raise ValueError(
                f"--param needs NAME=VALUE, where NAME is one of {listed([*accepted])}."
            )
        detector.set_params(**{parameter: _literal(text)})
    return detector


def _literal(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text.lower().replace("none", "null"))
    return text


def column_choices(table: Table, fit: FitSettings, run: RunSettings, detector: Detector) -> Choices:
    """The options' columns by their names in the table. A wrong name fails before a long read."""
    only, categorical = choose_columns(fit.columns, table), choose_columns(fit.categorical, table)
    unasked = [name for name in table.schema.names if name not in only + categorical]
    left_out = {
        **{name: "stored beside the data" for name in unasked if name in table.side_columns},
        **{name: "an earlier result" for name in unasked if fold(name) in RESULT_COLUMNS},
        **dict.fromkeys(choose_columns(fit.ignore, table), "ignored"),
        **dict.fromkeys(choose_columns([run.label] if run.label else [], table), "label"),
    }
    # Centring would change the angles that cosine measures.
    scale = fit.scale or ("none" if getattr(detector, "metric", None) == "cosine" else "standard")
    return Choices(
        [*only, *categorical] if only else [], categorical, left_out, scale != "none", fit.impute
    )


def load_model(path: str, fit: FitSettings, run: RunSettings) -> TableModel:
    """A saved model, under the options that can still apply to it."""
    fixed = [name for name, value in vars(fit).items() if value not in (None, ())]
    if fixed := [name for name in fixed if name not in ("threshold", "impute")]:
        raise ValueError(f"--{fixed[0]} was settled when the model was fitted; leave it out.")
    model = fastoutlier.load(path)
    if isinstance(model, Detector):
        model = TableModel(_unchanged_columns(model), model)
        if fit.impute:
            raise ValueError(f"{path} was saved from Python, so it has no values to impute.")
    if not isinstance(model, TableModel):
        raise ValueError(f"{path} holds a {type(model).__name__}, which can't score a table.")
    model.detector.set_params(n_jobs=run.jobs, progress=False)
    if fit.threshold is not None:
        if not np.isfinite(fit.threshold):
            raise ValueError("--threshold must be a finite number.")
        model.detector.threshold_ = fit.threshold
    return replace(
        model, encoding=replace(model.encoding, impute=model.encoding.impute or fit.impute)
    )


def _unchanged_columns(detector: Detector) -> Encoding:
    """The encoding of a detector that was fitted in Python. It takes over the names."""
    names = detector.__dict__.pop("feature_names_in_", [""] * detector.n_features_in_)
    return Encoding([NumberColumn(name, 0.0, 1.0, 0.0) for name in distinct_names(names)], {})

"""Builds or loads the model that the options describe."""

import json
from contextlib import ExitStack, suppress
from typing import Any

import fastoutlier
from fastoutlier._names import DETECTORS
from fastoutlier.cli.files import choose_columns
from fastoutlier.cli.results import RESULT_COLUMNS
from fastoutlier.cli.settings import FitSettings, RunSettings
from fastoutlier.detectors.base import Detector
from fastoutlier.persistence import ModelFileError
from fastoutlier.table_model import TableModel, wrap_fitted
from fastoutlier.tables.batch import fold, listed
from fastoutlier.tables.reading import Table, as_file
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


def column_choices(table: Table, fit: FitSettings, run: RunSettings) -> Choices:
    """The options' columns by their names in the table. A wrong name fails before a long read."""
    only, categorical = choose_columns(fit.columns, table), choose_columns(fit.categorical, table)
    unasked = [name for name in table.schema.names if name not in only + categorical]
    left_out = {
        **{name: "stored beside the data" for name in unasked if name in table.side_columns},
        **{name: "an earlier result" for name in unasked if fold(name) in RESULT_COLUMNS},
        **dict.fromkeys(choose_columns(fit.ignore, table), "ignored"),
        **dict.fromkeys(choose_columns([run.label] if run.label else [], table), "label"),
        **dict.fromkeys(choose_columns([fit.weight] if fit.weight else [], table), "weight"),
    }
    return Choices([*only, *categorical] if only else [], categorical, left_out)


def load_model(path: str, fit: FitSettings, run: RunSettings) -> TableModel:
    """A saved model, under the options that can still apply to it."""
    fixed = [name for name, value in vars(fit).items() if value not in (None, ())]
    if fixed := [name for name in fixed if name not in ("threshold", "contamination")]:
        raise ValueError(f"--{fixed[0]} was settled when the model was fitted; leave it out.")
    with ExitStack() as cleanup:
        file = as_file(path, cleanup)
        try:
            model = fastoutlier.load(file)
        except ModelFileError as error:
            raise ModelFileError(str(error).replace(str(file), path)) from error
    if isinstance(model, Detector) and not isinstance(model, TableModel):
        model = wrap_fitted(model)
    if not isinstance(model, TableModel):
        raise ValueError(f"{path} holds a {type(model).__name__}, which can't score a table.")
    for part in model, model.detector_:
        part.set_params(n_jobs=run.jobs, progress=False)
    if fit.threshold is not None or fit.contamination is not None:
        share = "auto" if fit.contamination is None else fit.contamination
        model.set_threshold(threshold=fit.threshold, contamination=share)
    return model

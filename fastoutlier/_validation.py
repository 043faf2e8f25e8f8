"""Checks on users' input, made before any kernel sees it."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import narwhals
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_lazyframe
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from fastoutlier._kernels.search.magnitude import largest_absolute
from fastoutlier._memory import TooLargeError, require_memory

# Leaves room to add up distances over many columns and copies without overflow.
LARGEST_VALUE = 1e290
MAX_ROWS = 2**31 - 1


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")
    return int(value)


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise TooLargeError(f"X has {n_rows:,} rows; the limit is {MAX_ROWS:,}.")


def check_training_size(X: Any) -> None:
    """Refuse by its shape alone what no fit can hold, since a pass over it may take minutes."""
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and isinstance(shape[0], int):
        check_row_count(shape[0])
        if isinstance(X, np.ndarray):  # a frame's columns may yet be left out
            require_memory(
                8 * X.size,
                f"A copy of {shape[0]:,} rows of {shape[1]:,} columns",
                "Fit on a sample, and score the other rows with score_samples.",
            )


def column_labels(X: Any) -> Any:
    """A frame's column labels, or None for anything else."""
    if type(X) is np.ndarray:
        return None
    refuse_lazy(X)
    if is_pandas_dataframe(X):  # narwhals refuses a label that repeats
        return X.columns
    if hasattr(type(X), "column_names"):  # and doesn't know Arrow's RecordBatch
        return X.column_names
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    return frame.columns if isinstance(frame, narwhals.DataFrame) else None


def column_names(X: Any) -> np.ndarray | None:
    """A frame's column labels as text, if any of them is text."""
    labels = column_labels(X)
    if labels is not None and any(isinstance(label, str) for label in labels):
        return np.array([str(label) for label in labels], dtype=object)
    return None


def check_columns(X: Any, rows: Any, names: np.ndarray | None, width: int, kind: str) -> None:
    """Raise or warn as scikit-learn does, unless X, checked as `rows`, has the fit's columns."""
    given = column_names(X)
    # validate_data costs as much as scoring a row, so it sees only what needs an answer.
    if rows.shape[1] == width and (given is names or np.array_equal(given, names)):  # type: ignore[arg-type]
        return
    import pandas as pd

    # Graphs and windows are no estimators, and older versions know fewer kinds of frame.
    fitted = type(kind, (BaseEstimator,), {"n_features_in_": width, "feature_names_in_": names})()
    columns = pd.DataFrame(index=[0], columns=range(rows.shape[1]) if given is None else given)
    validate_data(fitted, columns, reset=False, skip_check_array=True)


def set_columns(estimator: Any, width: int, names: np.ndarray | None) -> None:
    estimator.n_features_in_ = width
    vars(estimator).pop("feature_names_in_", None)
    if names is not None:
        estimator.feature_names_in_ = names


def check_rows(X: Any, min_rows: int = 1, gaps: bool = False) -> np.ndarray:
    """X as a two-dimensional array of finite real numbers, in its own dtype where possible.

    With `gaps`, NaN passes too.
    """
    if issparse(X):
        raise TypeError(
            "Sparse input needs a graph detector, such as LOF, under the Euclidean, Manhattan or "
            "cosine metric. Otherwise pass X.toarray()."
        )
    X = from_dlpack(X)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"
    if plain and X.shape[1] and len(X) >= min_rows:
        rows = X
    else:
        _refuse_non_numbers(X)
        rows = check_array(
            X,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_min_samples=min_rows,
            input_name="X",
        )
    if rows.dtype.kind == "f" and len(rows) and not largest_magnitude(rows) <= LARGEST_VALUE:
        if gaps and not largest_present(rows) > LARGEST_VALUE:
            return rows
        sizes, limit = np.abs(rows), np.float64(LARGEST_VALUE)
        faulty = sizes > limit if gaps else ~(sizes <= limit)
        row, column = divmod(int(faulty.argmax()), rows.shape[1])
        names, value = column_names(X), rows[row, column]
        where = f"row {row}, column {column if names is None else repr(names[column])}"
        if np.isfinite(value):
            raise ValueError(
                f"X holds {value} at {where}, beyond the limit of {LARGEST_VALUE:g}. Rescale X."
            )
        raise ValueError(
            f"X contains {'NaN' if np.isnan(value) else 'infinity'} at {where}. Drop such rows "
            "or fill them in, for instance with sklearn.impute.SimpleImputer."
        )
    return rows


def from_dlpack(X: Any) -> Any:
    """Another library's array, such as a tensor, as NumPy's. Anything else stays as it is."""
    if isinstance(X, np.ndarray) or not hasattr(type(X), "__dlpack__"):
        return X
    try:
        return np.from_dlpack(X)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        if hasattr(X, "__array__"):  # which may copy it, or say what to do
            return X
        raise TypeError(
            f"NumPy can't read X ({error}). Move it to the CPU, in a type such as float32."
        ) from error


def refuse_lazy(X: Any) -> None:
    if is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame. Pass X.collect().")


def _refuse_non_numbers(X: Any) -> None:
    """NumPy would turn dates into numbers of an arbitrary unit, and a missing one into -9e18."""
    if getattr(getattr(X, "dtype", None), "kind", "") in ("m", "M"):
        raise ValueError("X holds dates or durations. Turn them into numbers first.")
    refuse_lazy(X)
    frame = narwhals.from_native(X, eager_only=True, pass_through=True)
    for name, dtype in frame.schema.items() if isinstance(frame, narwhals.DataFrame) else ():
        if dtype.is_temporal() or dtype == narwhals.String:
            kind = "dates or times" if dtype.is_temporal() else "text"
            raise ValueError(f"Column {name!r} of X holds {kind}. Drop it, or make it numeric.")
        if not (dtype.is_numeric() or dtype == narwhals.Boolean):
            _require_numbers(name, frame.get_column(name).to_numpy())


def _require_numbers(name: Any, values: np.ndarray) -> None:
    """Categories and objects may be numbers, or anything else."""
    try:
        if values.dtype.kind != "c":  # scikit-learn refuses those
            values.astype(np.float64)
    except (ValueError, TypeError) as error:
        raise ValueError(
            f"Column {name!r} of X holds more than numbers ({error}). Drop it, or make it numeric."
        ) from error


def largest_magnitude(X: np.ndarray) -> float:
    """NaN if X holds one."""
    if X.dtype == np.float64 and X.flags.carray:
        return largest_absolute(X.ravel())
    if X.dtype == np.float16:  # which NumPy compares slowly; magnitudes rise with their bits
        bits = max(int(X.view(np.int16).max()), int(X.view(np.uint16).max()) - 2**15)
        return float(np.uint16(bits).view(np.float16))
    return max(float(X.max()), -float(X.min()))


def largest_present(X: np.ndarray) -> float:
    """The largest magnitude apart from NaN, which it is only if X holds nothing else."""
    return max(float(np.fmax.reduce(X, axis=None)), -float(np.fmin.reduce(X, axis=None)))


def as_kernel_array(X: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """X in the form that kernels are compiled for: C-contiguous and writable."""
    X = np.asarray(X, dtype, order="C")
    return X if X.flags.carray else X.copy()

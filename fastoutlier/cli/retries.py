"""Keeps the windows of a state's last run, so that the same rows give them again."""

import hashlib
import os
from contextlib import ExitStack
from typing import Any

import pandas as pd

from fastoutlier._atomic import atomic_write
from fastoutlier.flows.detector import FlowDetector
from fastoutlier.persistence import write_model


class LastRun:
    """The file STATE.last holds the windows, with digests of their rows and of the state after."""

    def __init__(self, state: str, rows: tuple[Any, ...]) -> None:
        self._state, self._name = state, f"{os.path.realpath(state)}.last"
        columns = {at: column for at, column in enumerate(rows) if column is not None}
        hashes = pd.util.hash_pandas_object(pd.DataFrame(columns), index=False)
        self._rows = hashlib.sha256(hashes.to_numpy().tobytes()).hexdigest()

    def windows(self) -> pd.DataFrame | None:
        """What these rows gave, if they are the last that the state took in."""
        if not (os.path.exists(self._state) and os.path.exists(self._name)):
            return None
        windows = pd.read_parquet(self._name)
        marks, windows.attrs = windows.attrs, {}
        is_retry = marks.get("rows") == self._rows and marks.get("state") == _digest(self._state)
        return windows if is_retry else None

    def write(self, stack: ExitStack, detector: FlowDetector, windows: pd.DataFrame) -> None:
        """Both files are replaced as the stack unwinds, the state last."""
        write_model(detector, draft := stack.enter_context(atomic_write(self._state)))
        draft.flush()
        marked = windows.copy(deep=False)
        marked.attrs = {"rows": self._rows, "state": _digest(draft.name)}
        marked.to_parquet(stack.enter_context(atomic_write(self._name)), index=False)


def _digest(name: str) -> str:
    with open(name, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

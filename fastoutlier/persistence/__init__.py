"""Saves and loads models as arrays and JSON. Loading runs no code from the file."""

import os
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from fastoutlier import __version__
from fastoutlier._atomic import atomic_write
from fastoutlier.detectors.base import Detector
from fastoutlier.persistence import detectors, flows, training, window
from fastoutlier.persistence.container import VERSION, ModelFileError, read_tree, write_tree
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.persistence.upgrade import upgrade
from fastoutlier.table_model import TableModel

__all__ = ["ModelFileError", "load", "save"]


class _Format(NamedTuple):
    model_type: type
    pack: Callable[[Any], Tree]
    unpack: Callable[[Record], Any]


# The first that fits is used, and a TableModel is a Detector too.
_FORMATS = {
    "table": _Format(TableModel, detectors.pack_table_model, detectors.unpack_table_model),
    "detector": _Format(Detector, detectors.pack_detector, detectors.unpack_detector),
    "graph": _Format(training.NeighborGraph, training.pack_graph, training.unpack_graph),
    "window": _Format(window.SlidingWindow, window.pack_window, window.unpack_window),
    "knnfs": _Format(flows.KNNFS, flows.pack_knnfs, flows.unpack_knnfs),
    "flows": _Format(flows.FlowDetector, flows.pack_flow_detector, flows.unpack_flow_detector),
}


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted detector, a graph, a SlidingWindow, a KNNFS or a FlowDetector to a file.

    The file appears whole or not at all. It holds the training rows, so guard it as you do them.
    """
    with atomic_write(os.fspath(path)) as stream:
        write_model(model, stream)


def write_model(model: Any, stream: BinaryIO) -> None:
    """`save`, to an open binary file."""
    for content, form in _FORMATS.items():
        if isinstance(model, form.model_type):
            tree = {"content": content, "written_by": __version__, "model": form.pack(model)}
            return write_tree(tree | {"version": VERSION}, stream)
    raise TypeError(f"A {type(model).__name__} can't be saved: only fastoutlier's own models can.")


def load(path: str | os.PathLike[str]) -> Any:
    """The model that `save` or `fastoutlier fit` wrote. It gives the original's scores exactly.

    An `AutoDetector` of format 1 or 2 is the exception: it is refitted on the rows that it holds.

    Raises ModelFileError, a ValueError, for a file that is damaged, invalid or of a newer format.
    """
    tree = read_tree(os.fspath(path))
    try:
        saved = Record(upgrade(tree))
        return _FORMATS[saved.text("content", _FORMATS)].unpack(saved.record("model"))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise ModelFileError(f"{path} is not a valid model: {error}") from error

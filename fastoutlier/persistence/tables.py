"""What is saved of a model that the command line fitted: its columns, and its detector."""

from dataclasses import asdict

from fastoutlier.persistence.detectors import pack_detector, unpack_detector
from fastoutlier.persistence.record import Record, Tree
from fastoutlier.tables.encoding import CategoryColumn, Encoding, NumberColumn
from fastoutlier.tables.model import TableModel


def pack_table_model(model: TableModel) -> Tree:
    encoding = model.encoding
    return {
        "columns": [asdict(column) for column in encoding.columns],
        "left_out": [{"name": name, "reason": why} for name, why in encoding.left_out.items()],
        "impute": encoding.impute,
        "detector": pack_detector(model.detector),
    }


def unpack_table_model(saved: Record) -> TableModel:
    encoding = Encoding(
        [_unpack_column(column) for column in saved.records("columns")],
        {entry.text("name"): entry.text("reason") for entry in saved.records("left_out")},
        saved.flag("impute"),
    )
    detector = unpack_detector(saved.record("detector"))
    saved.require(encoding.width == detector.n_features_in_, "don't fit the detector", "columns")
    return TableModel(encoding, detector)


def _unpack_column(saved: Record) -> NumberColumn | CategoryColumn:
    name = saved.text("name")
    if saved.has("values"):
        return CategoryColumn(name, saved.texts("values"))
    centre, scale, median = (saved.number(field) for field in ("centre", "scale", "median"))
    saved.require(scale > 0, "is not positive", "scale")
    return NumberColumn(name, centre, scale, median, saved.text("unit"))

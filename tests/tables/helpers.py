import pyarrow as pa

from fastoutlier.tables.batch import Batch, Source
from fastoutlier.tables.encoder import encode_training_table


def batch_of(source=None, /, **columns):
    return Batch(pa.record_batch(columns), source or Source("f.csv"), lambda row: f"row {row + 1}")


def encoded(dates=True, /, **columns):
    """The encoding and the cells of a table of these columns."""
    rows = encode_training_table(pa.table(columns), dates)
    return rows.encoding, rows.cells

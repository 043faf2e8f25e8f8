import pyarrow as pa

from fastoutlier.tables.batch import Batch, Source


def batch_of(source=None, /, **columns):
    return Batch(pa.record_batch(columns), source or Source("f.csv"), lambda row: f"row {row + 1}")

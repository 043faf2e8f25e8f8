"""`score --only-top`: the few rows that KNN scores highest, without a fit."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from fastoutlier._parallel import Workers
from fastoutlier._wording import counted
from fastoutlier.cli.files import check_outputs
from fastoutlier.cli.models import build_detector, column_choices
from fastoutlier.cli.results import ResultTable, Scored
from fastoutlier.cli.settings import FitSettings, RunSettings
from fastoutlier.cli.terminal import aligned, show
from fastoutlier.table_model import TableModel
from fastoutlier.tables.encoder import encode_training_table
from fastoutlier.tables.features import Features
from fastoutlier.tables.reading import open_tables, read_all
from fastoutlier.tables.roles import TrainingTable
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.writing import is_parquet, table_writer
from fastoutlier.top import top_outliers

_SETTINGS = ("n_neighbors", "method", "metric", "p", "metric_params", "n_jobs", "progress")


def score_only_top(
    files: Sequence[str],
    output: str | None,
    n: int,
    read: ReadSettings,
    fit: FitSettings,
    run: RunSettings,
) -> None:
    check_outputs([output], files)
    detector, workers = build_detector(fit, run), Workers.from_n_jobs(run.jobs)
    with open_tables(files, read) as tables:
        choices = column_choices(tables[0], fit, run)
        batches = read_all(tables, run.progress)
        encoded = encode_training_table(TrainingTable(batches, choices), False, workers)
        assert encoded
        is_scaled = TableModel(detector, scale=fit.scale)._is_scaled()
        X = Features.of(encoded.cells, encoded.encoding, is_scaled).apply(encoded.cells, workers)
        scores, rows = top_outliers(X, n, **{name: getattr(detector, name) for name in _SETTINGS})
        if output:
            table = ResultTable(tables, encoded.encoding, is_parquet(output), None, False)
            every_score = np.zeros(len(X))
            every_score[rows], start, parts = scores, 0, list[pa.RecordBatch]()
            for batch in batches:
                span = slice(start, start := start + len(batch))
                if len(own := np.sort(rows[(rows >= span.start) & (rows < span.stop)])):
                    scored = Scored(batch, encoded.cells[span], every_score[span])
                    # Sliced, since Arrow can't take from every type of column.
                    parts += map(partial(table.rows(scored).slice, length=1), own - span.start)
            with table_writer(output, table.schema) as write:
                write(pa.concat_batches([parts[at] for at in rows.argsort().argsort()]))
    listed = [[f"{row + 1}", f"{score:.4g}"] for row, score in zip(rows, scores, strict=True)]
    lines = [f"KNN: the top {len(rows):,} of {counted(len(X), 'row')}."]
    show(
        [*lines, "", *aligned([["row", "score"], *listed[: run.top]], ">>")] if run.top else lines,
        output,
    )

"""The `score` and `fit` commands."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

import numpy as np
import pandas as pd

import fastoutlier
from fastoutlier._parallel import Workers
from fastoutlier.cli.files import check_outputs, check_page, choose_column
from fastoutlier.cli.labels import Labels
from fastoutlier.cli.models import build_detector, column_choices, load_model
from fastoutlier.cli.pictures import check_picture, draw_scores
from fastoutlier.cli.results import ResultTable, Scored
from fastoutlier.cli.settings import FitSettings, OutputSettings, RunSettings
from fastoutlier.cli.summary import Summary
from fastoutlier.cli.terminal import show
from fastoutlier.detectors.weights import check_weights
from fastoutlier.findings.flagged import Gatherer
from fastoutlier.findings.report import Report
from fastoutlier.table_model import TableModel
from fastoutlier.tables.batch import find_column, fold
from fastoutlier.tables.encoder import EncodedRows
from fastoutlier.tables.groups import warn_of_fallback
from fastoutlier.tables.numbers import read_numbers
from fastoutlier.tables.reading import Table, open_tables, progress_bar, read_all
from fastoutlier.tables.roles import TrainingTable
from fastoutlier.tables.settings import ReadSettings
from fastoutlier.tables.writing import is_parquet, table_writer

Item = TypeVar("Item")


def score_files(
    files: Sequence[str],
    model_file: str | None,
    out: OutputSettings,
    read: ReadSettings,
    fit: FitSettings,
    run: RunSettings,
) -> None:
    output, picture, p_values = out.output, out.plot, out.p_values
    check_outputs([output, picture, out.report], [*files, model_file])
    check_page(out.report)
    if out.key and not output:
        raise ValueError("--key chooses the columns of the output, so it needs -o FILE.")
    if model_file == "-" and "-" in files:
        raise ValueError("Standard input can hold the model or the rows, not both.")
    if p_values and not output:
        raise ValueError("--p-values adds a column to the output, so it needs -o FILE.")
    typed = bool(output and is_parquet(output))
    check_picture(picture)
    overlap = Workers.from_n_jobs(run.jobs).threads > 1
    with open_tables(files, read) as tables, ExitStack() as stack:
        labels = _labels(tables[0], run)
        for each in tables if out.key else ():
            choose_column(out.key or "", each, "--key")  # before a long fit
        if model_file:
            model = load_model(model_file, fit, run)
            _check_columns(model, tables, labels)
            results = _stream(model, tables, run.progress, overlap)
        else:
            model, results = _fit(tables, fit, run, labels)
        summary = Summary(model, tables, labels, run.top, for_picture=bool(picture))
        numbers = pd.RangeIndex(1, 1 + len(model.outlier_scores_))
        gatherer = Gatherer(model, model._state.encoding, numbers, keeps=bool(out.report))
        if output:
            table = ResultTable(
                tables, model._state.encoding, typed, model._verdict, p_values, out.key
            )
            write = stack.enter_context(table_writer(output, table.schema))

        def finish(scored: Scored) -> None:
            summary.add(scored)
            if output or out.report:
                reasons = gatherer.add(scored.cells, scored.scores, scored.batch)
            if output:
                write(table.rows(scored, reasons.sentences))

        if overlap:
            _one_behind(finish, results)
        else:
            for scored in results:
                finish(scored)
        report = summary.lines()
        if picture:
            draw_scores(picture, summary, fitted_here=not model_file)
        if out.report:
            flagged, title = gatherer.flagged(), ", ".join(table.source.name for table in tables)
            Report(model, flagged, pd.Index(1 + flagged.positions, name="row"), title).save(
                out.report
            )
    show(report, output, picture, out.report)


def fit_files(
    files: Sequence[str], output: str, read: ReadSettings, fit: FitSettings, run: RunSettings
) -> None:
    check_outputs([output], files)
    if output == "-" or output.lower().endswith(
        (".csv", ".tsv", ".gz", ".parquet", ".npy", ".npz", ".xlsx", ".jsonl")
    ):
        raise ValueError(f"fit writes a model, not a table: name it like model.fo, not {output}.")
    with open_tables(files, read) as tables:
        labels = _labels(tables[0], run)
        model, results = _fit(tables, fit, run, labels)
        summary = Summary(model, tables, labels, run.top, for_picture=False)
        for scored in results:
            summary.add(scored)
        report = summary.lines()
    for part in model, model.detector_:
        part.set_params(n_jobs=-1, progress=False)  # these belong to the run, not the model
    fastoutlier.save(model, output)
    show(report, output)


def _labels(table: Table, run: RunSettings) -> Labels | None:
    if not run.label:
        if run.normal:
            raise ValueError("--normal needs --label.")
        return None
    return Labels(choose_column(run.label, table, "--label"), run.normal)


def _fit(
    tables: Sequence[Table], fit: FitSettings, run: RunSettings, labels: Labels | None
) -> tuple[TableModel, Iterator[Scored]]:
    detector = build_detector(fit, run)
    choices = column_choices(tables[0], fit, run)
    by = fit.by and choose_column(fit.by, tables[0], "--by")
    weight = fit.weight and choose_column(fit.weight, tables[0], "--weight")
    batches = read_all(tables, run.progress)
    if labels:
        labels.check(batches)
    counts = None
    if weight:
        values = np.concatenate(
            [read_numbers(batch, weight, "", strays=False) for batch in batches]
        )
        counts = check_weights(values, f"Column {weight!r}")
    model = TableModel(detector, by=by, scale=fit.scale)
    model.fit(TrainingTable(batches, choices), sample_weight=counts)
    for part in detector, model.detector_:
        part.set_params(progress=False)
    edges = np.cumsum([len(batch) for batch in batches])[:-1]
    cells = (model._state.features or model.detector_._state).cells
    if weight or model._column_options().by is not None:  # the model's cells aren't the files'
        cells = model._state.encoding.encode(batches)
    return model, map(
        Scored, batches, np.split(cells, edges), np.split(model.outlier_scores_, edges)
    )


def _check_columns(model: TableModel, tables: Sequence[Table], labels: Labels | None) -> None:
    """Find a fault in the last file before scoring the first."""
    names = [column.name for column in model._state.encoding.columns]
    if labels and fold(labels.column) in map(fold, names):
        raise ValueError(
            f"The model uses {labels.column!r} as a feature. Fit it with --label to keep that out."
        )
    for table in tables:
        for name in [*names, labels.column] if labels else names:
            find_column(name, table.schema.names, table.source.name)
        # Where columns have no names, one too many could shift them all.
        surplus = f"column{len(names) + 1}"
        known = {*names, *model._state.encoding.left_out, labels and labels.column}
        if names[-1] == f"column{len(names)}" and surplus in set(table.schema.names) - known:
            raise ValueError(
                f"{table.source.name} has more unnamed columns than the model's {len(names)}."
            )


def _stream(
    model: TableModel, tables: Sequence[Table], progress: bool, overlap: bool
) -> Iterator[Scored]:
    batches, encoding = (
        (batch for table in tables for batch in table.batches()),
        model._state.encoding,
    )
    encoded = ((batch, encoding.encode([batch])) for batch in batches if len(batch))
    with progress_bar("Scoring", tables, progress) as bar:
        for batch, cells in _one_ahead(encoded) if overlap else encoded:
            warn_of_fallback(encoding, cells)
            rows = EncodedRows(encoding, cells, batches=[batch])
            yield Scored(batch, cells, model.outlier_scores(rows))
            bar.update(len(batch))


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The items, each made on another thread while the caller works on the one before."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


def _one_behind(work: Callable[[Item], None], items: Iterable[Item]) -> None:
    """Run `work` on each item in order, on another thread, while the next item is made."""
    with ThreadPoolExecutor(1) as pool:
        going = pool.submit(lambda: None)
        for item in items:
            going.result()
            going = pool.submit(work, item)
        going.result()

"""What the terminal shows after scoring: the columns' treatment, the counts, the top outliers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastoutlier._wording import counted
from fastoutlier.cli.labels import Labels
from fastoutlier.cli.reasons import reason, shown_cells, shown_text
from fastoutlier.cli.results import Scored
from fastoutlier.cli.terminal import aligned, shortened
from fastoutlier.findings.flagged import Sample
from fastoutlier.table_model import TableModel
from fastoutlier.tables.batch import fold, matching_columns
from fastoutlier.tables.columns import CategoryColumn, DateColumn, DurationColumn, VectorColumn
from fastoutlier.tables.encoder import EncodedRows
from fastoutlier.tables.encoding import VECTOR
from fastoutlier.tables.groups import GroupColumn
from fastoutlier.tables.reading import Table

_NAMES_SHOWN = 8
_LEAST_SHARE = 0.1


class _TopRow(NamedTuple):
    score: float
    place: str
    cells: np.ndarray
    shown: dict[str, str]


class Summary:
    """Gathers what the report needs. Only a label or a picture makes it keep every score."""

    def __init__(
        self,
        model: TableModel,
        tables: Sequence[Table],
        labels: Labels | None,
        n_top: int,
        for_picture: bool,
    ) -> None:
        self.model, self._tables, self._labels, self._n_top = model, tables, labels, n_top
        self.encoding = model._state.encoding
        self._rows_of: Counter[int] = Counter()
        self.n_scored = self._n_outliers = self._n_incomplete = self._n_unseen = self._n_stray = 0
        self._n_clear = 0
        self._top: list[_TopRow] = []
        self._scores: list[np.ndarray] | None = [] if labels or for_picture else None
        # Outliers get a sample of their own, since one of all rows would hold too few of them.
        self.samples = [Sample(self.encoding.width) for _ in range(2 * for_picture)]
        left_out = self.encoding.left_out
        keys = [name for name in left_out if left_out[name] == "identifier"]
        keys += [c.name for c in self.encoding.columns if isinstance(c, GroupColumn)]
        self._identifier = next(iter(keys), None)

    @property
    def scores(self) -> np.ndarray:
        return np.concatenate(self._scores or [np.empty(0)])

    def add(self, scored: Scored) -> None:
        batch, cells, scores = scored
        flagged, n_values = scores > self.model.threshold_, self.encoding.n_values
        self._note_top(scored)
        self._rows_of[id(batch.source)] += len(batch)
        self.n_scored += len(scores)
        self._n_outliers += int(flagged.sum())
        self._n_clear += int((scores > self.model.clear_threshold_).sum())
        self._n_incomplete += int(np.isnan(cells).any(axis=1).sum())
        self._n_stray += int(np.isinf(cells).any(axis=1).sum())
        self._n_unseen += int((cells[:, n_values > 0] == n_values[n_values > 0]).any(axis=1).sum())
        if self._labels:
            self._labels.add(batch)
        if self._scores is not None:
            self._scores.append(scores)
        for sample, chosen in zip(self.samples, (~flagged, flagged), strict=False):
            sample.add(cells, np.flatnonzero(chosen))

    def _note_top(self, scored: Scored) -> None:
        if not self._n_top:
            return
        batch, cells, own = scored
        bar = self._top[-1].score if len(self._top) == self._n_top else -np.inf
        rising = np.flatnonzero(own > bar)
        best = rising[np.argsort(-own[rising], kind="stable")[: self._n_top]]
        if not len(best):
            return
        columns = zip(self.encoding.columns, self.encoding.places, strict=True)
        values = {
            column.name: shown_cells(column, batch, best, cells[best, place])
            for column, place in columns
        }
        if (key := self._identifier) and len(matching_columns(key, batch.rows.schema.names)) == 1:
            values[key] = [*map(shown_text, batch.cells(key, best).to_pylist())]
        file = f"{batch.source.name} " if len(self._tables) > 1 else ""
        for nth, row in enumerate(best):
            place = f"{file}{self._rows_of[id(batch.source)] + row + 1}"
            shown = {name: texts[nth] for name, texts in values.items()}
            self._top.append(_TopRow(own[row], place, cells[row].copy(), shown))
        self._top = sorted(self._top, key=lambda top: -top.score)[: self._n_top]

    def lines(self) -> list[str]:
        detector, threshold = self.model.detector_, self.model.threshold_
        lines = [*file_lines(self._tables, self._rows_of), *self._column_lines(), ""]
        if self._n_incomplete:
            lines.append(f"{counted(self._n_incomplete, 'row')} with a missing value, scored too.")
        if self._n_stray:
            lines.append(
                f"{counted(self._n_stray, 'row')} with a stray word among numbers or dates."
            )
        if self._n_unseen:
            lines.append(f"{counted(self._n_unseen, 'row')} with a category new to the model.")
        k = f" (k = {detector.n_neighbors_})" if hasattr(detector, "n_neighbors_") else ""
        lines.append(
            f"{type(detector).__name__}{k}: {counted(self._n_outliers, 'outlier')} in "
            f"{counted(self.n_scored, 'row')} ({self._n_outliers / max(1, self.n_scored):.2%}), "
            f"scoring above {threshold:.4g}."
        )
        lines.append(self._tier_line())
        if self._labels and self.n_scored:
            lines += self._labels.lines(self.scores, threshold)
        return [*lines, "", *self._top_lines()] if self._top else lines

    def _tier_line(self) -> str:
        clear, possible = self.model.clear_threshold_, self._n_outliers - self._n_clear
        if self._n_clear:
            return f"{self._n_clear:,} clear, scoring above {clear:.4g}, and {possible:,} possible."
        rest = f" The {possible:,} possible may be the tail of clean data." if possible else ""
        return f"Nothing is clear: no row scores above {clear:.4g}.{rest}"

    def _column_lines(self) -> list[str]:
        encoding, groups = self.encoding, dict[str, list[str]]()
        is_scaled = self.model._is_scaled() or not self.model._state.features
        for column, kind in zip(encoding.columns, encoding.kinds[encoding.starts], strict=True):
            notes = [f"{word!r} as a gap" for word in getattr(column, "placeholders", ())]
            if isinstance(column, CategoryColumn):
                role, notes = "encoded", [counted(len(column.values), "value")]
            elif isinstance(column, GroupColumn):
                role, notes = "groups", [f"{len(column.keys):,} on their own terms"]
            elif isinstance(column, VectorColumn):
                role, notes = "vectors", [counted(column.size, "number")]
            elif isinstance(column, DateColumn | DurationColumn):
                role = "dates and times"
            else:
                role = "embedding" if kind >= VECTOR else "scaled" if is_scaled else "unscaled"
                notes = [f"in {column.unit}", *notes] if column.unit else notes
            name = f"{column.name} ({', '.join(notes)})" if notes else column.name
            groups.setdefault(f"{role}:", []).append(name)
        present = self._tables[0].schema.names
        used = {
            found for column in encoding.columns for found in matching_columns(column.name, present)
        }
        for name in present:
            if name not in used:
                is_label = self._labels and name == self._labels.column
                why = "label" if is_label else encoding.left_out.get(name, "not in the model")
                groups.setdefault(f"left out, {why}:", []).append(name)
        return [f"  {role} {_some(names)}" for role, names in groups.items()]

    def _top_lines(self) -> list[str]:
        columns, places = self.encoding.columns, self.encoding.places
        threshold, clear = self.model.threshold_, self.model.clear_threshold_
        cells = np.array([top.cells for top in self._top])
        why = self.model.explain(EncodedRows(self.encoding, cells), n_neighbors=1)
        key = [self._identifier] if self._identifier in self._top[0].shown else []
        rows = [["row", *map(shortened, filter(None, key)), "score", "", "what sets it apart"]]
        for row, (top, own) in enumerate(zip(self._top, why.shares.to_numpy(), strict=True)):
            # A stray word is always named, and first.
            own = own + np.isinf(top.cells[self.encoding.starts])
            reasons = [
                reason(
                    columns[at],
                    top.shown[columns[at].name],
                    top.cells[places[at]],
                    why.expected.iat[row, at],
                )
                for nth, at in enumerate(np.argsort(-own, kind="stable")[:3])
                if own[at] >= _LEAST_SHARE or (nth == 0 and own[at] > 0)
            ]
            verdict = "clear" if top.score > clear else "possible" if top.score > threshold else ""
            identity = [top.shown.get(name, "") for name in filter(None, key)]
            rows.append([top.place, *identity, f"{top.score:.4g}", verdict, ", ".join(reasons)])
        return aligned(rows, ">" + "<" * len(key) + "><<")


def file_lines(tables: Sequence[Table], rows_of: Counter[int]) -> list[str]:
    """A line for each file. `rows_of` is keyed by the identity of its source."""
    lines, first = [], {fold(name) for name in tables[0].schema.names}
    for table in tables:
        notes = [f"{table.source.name}: {counted(rows_of[id(table.source)], 'row')}", *table.notes]
        if extra := [name for name in table.schema.names if fold(name) not in first]:
            notes.append(f"not in the first file, so not fitted on: {_some(extra)}")
        lines.append("; ".join(notes))
    return lines


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(shortened(name, 50) for name in names[:_NAMES_SHOWN]) + more

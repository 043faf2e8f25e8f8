"""A detector together with the treatment of columns that it was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fastoutlier._memory import require_memory
from fastoutlier.detectors.base import Detector
from fastoutlier.tables.batch import Batch, Source, distinct_names, listed
from fastoutlier.tables.encoding import Encoded, Encoding


@dataclass(frozen=True)
class TableModel:
    """What `fastoutlier fit` saves. `detector` sees encoded rows, so pass tables to the model."""

    encoding: Encoding
    detector: Detector

    def outlier_scores(self, table: Any) -> np.ndarray:
        """Each row's score, higher for outliers and NaN where a value is missing.

        `table` is a pandas, polars or Arrow table, whose columns are matched by name, or an array,
        whose columns are called column1, column2 and so on.
        """
        if isinstance(table, np.ndarray):
            table = pd.DataFrame(table, columns=distinct_names([""] * table.shape[-1]))
        rows = pa.table(table)
        if not len(rows):
            return np.empty(0)
        whole = pa.concat_batches(
            rows.rename_columns(distinct_names(rows.column_names)).to_batches()
        )
        batch = Batch(whole, Source("The table"), lambda row: f"row {row}")
        return self.score_encoded(self.encode(batch))

    def encode(self, batch: Batch) -> Encoded:
        encoded = self.encoding.encode(batch)
        if getattr(self.detector, "metric", None) == "cosine":
            zero = np.flatnonzero(encoded.scorable)[~encoded.features.any(axis=1)]
            if len(zero):
                raise ValueError(
                    f"{batch.source.name}, {batch.place(zero[0])}: every feature is zero, so the "
                    "row has no cosine distance. Remove it, or choose another metric."
                )
        return encoded

    def score_encoded(self, encoded: Encoded) -> np.ndarray:
        features = encoded.features
        return spread(-self.detector.score_samples(features) if len(features) else [], encoded)

    def column_shares(self, features: np.ndarray) -> np.ndarray:
        """For each encoded row, the share of its deviation that each feature column carries."""
        shares = self.detector.explain(features, n_neighbors=1).shares.to_numpy()
        return np.add.reduceat(shares, self.encoding.starts, axis=1)

    def fit(self, batches: Sequence[Batch]) -> list[Encoded]:
        """Fit the detector on the batches' scorable rows, and return each batch's features."""
        n_rows, width = sum(map(len, batches)), self.encoding.width
        require_memory(
            8 * n_rows * width,
            f"Encoding {n_rows:,} rows as {width:,} features",
            "Fit a model on a part of them, then score them all with --model.",
        )
        features, parts, end = np.empty((n_rows, width)), [], 0
        for batch in batches:
            encoded = self.encode(batch)
            start, end = end, end + len(encoded.features)
            features[start:end] = encoded.features
            parts.append(encoded._replace(features=features[start:end]))
        if end < 2:
            names = listed([column.name for column in self.encoding.columns])
            advice = " Fill the gaps with --impute." if n_rows > 1 else ""
            raise ValueError(
                f"{batches[0].source.name} needs two rows or more with values in {names}.{advice}"
            )
        self.detector.fit(features[:end])
        return parts


def spread(scores: Any, encoded: Encoded) -> np.ndarray:
    """The scorable rows' scores, each in its row's place, with NaN between."""
    placed = np.full(len(encoded.scorable), np.nan)
    placed[encoded.scorable] = scores
    return placed

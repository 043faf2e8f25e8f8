"""Compares scores with a column of true classes."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from fastoutlier.cli.terminal import shortened
from fastoutlier.tables.batch import Batch, listed
from fastoutlier.tables.categories import category_key, count_categories, read_categories

_NORMAL = {"0", "false", "no", "n", "normal", "benign", "inlier", "ok"}
_MOST_CLASSES = 1_000


class Labels:
    """The classes of the rows added so far."""

    def __init__(self, column: str, normal: Sequence[str]) -> None:
        self.column, self._normal = column, {category_key(value) for value in normal}
        self._counts: Counter[str] = Counter()
        self._codes: list[np.ndarray] = []

    def check(self, batches: Sequence[Batch]) -> None:
        """Raise now, rather than after a long fit, if the batches leave the normal class open."""
        trial = Labels(self.column, list(self._normal))
        for batch in batches:
            trial.add(batch)
        trial._normal_classes()

    def add(self, batch: Batch) -> None:
        keys, places = read_categories(batch, self.column)
        self._counts.update(count_categories(keys, places))
        if len(self._counts) > _MOST_CLASSES:
            raise ValueError(f"--label {self.column!r} has over {_MOST_CLASSES:,} classes.")
        code_of = {key: code for code, key in enumerate(self._counts)}
        self._codes.append(np.array([*map(code_of.get, keys), -1], np.int16)[places])

    def _normal_classes(self) -> set[str]:
        classes = set(self._counts)
        if self._normal:
            if not self._normal & classes:
                raise ValueError(
                    f"No {self.column!r} is {listed(sorted(self._normal))}. "
                    f"Its values are {listed(sorted(classes))}."
                )
            return self._normal & classes
        if classes & _NORMAL or not classes:
            return classes & _NORMAL
        (commonest, most), *rest = self._counts.most_common()
        if len(rest) > 1 or (rest and rest[0][1] == most):
            raise ValueError(
                f"{self.column!r} has the values {listed(sorted(classes))}. "
                "Say which are inliers with --normal."
            )
        return {commonest}

    def lines(self, scores: np.ndarray, threshold: float) -> list[str]:
        """How well the scores, one for each row added, find the outliers."""
        from sklearn.metrics import average_precision_score, roc_auc_score

        normal, codes = self._normal_classes(), np.concatenate(self._codes)
        usable = (codes >= 0) & ~np.isnan(scores)
        truth = np.array([key not in normal for key in self._counts], bool)[codes[usable]]
        scores, n_true = scores[usable], int(truth.sum())
        other = listed([shortened(key) for key in sorted(normal)], 4)
        heading = f"Label {self.column!r}: {n_true:,} of {len(truth):,} rows are not {other}."
        if not 0 < n_true < len(truth):
            return [heading, "  AUC and precision need both outliers and inliers."]
        flagged = scores > threshold
        found = int(truth[flagged].sum())
        precision = f"{found / flagged.sum():.3f}" if flagged.any() else "undefined"
        crowd = "  Outliers this common don't stand out. Fit on inliers, then score with --model."
        return [
            heading,
            *([crowd] if n_true > len(truth) / 2 else []),
            f"  ROC AUC {roc_auc_score(truth, scores):.3f}, "
            f"average precision {average_precision_score(truth, scores):.3f}; "
            f"at the threshold, precision {precision} and recall {found / n_true:.3f}",
        ]

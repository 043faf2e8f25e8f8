"""Tells what the words among a training column's numbers or dates are: slips, or part of it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastoutlier.tables.batch import Batch
from fastoutlier.tables.columns import stray_words

# A level is a word in this share of the cells, and there may be this many values for each one.
_LEVEL_SHARE, _VALUES_PER_LEVEL = 0.01, 16
# A word in more rows than could be possible outliers is how the column says "no value".
_PLACEHOLDER_SHARE, _FEWEST_PLACEHOLDERS = 0.03, 10
_MOST_STRAYS = 0.2


class Census(NamedTuple):
    """A column's finite values, and how often each word stands in place of one."""

    values: np.ndarray
    words: Counter[str]
    n_rows: int

    @classmethod
    def of(cls, batches: Sequence[Batch], name: str, parts: Sequence[np.ndarray]) -> "Census":
        """`parts` holds each batch's cells."""
        cells, words = parts[0] if len(parts) == 1 else np.concatenate(parts), Counter[str]()
        if (finite := np.isfinite(cells)).all():
            return cls(cells, words, len(cells))
        for batch, part in zip(batches, parts, strict=True):
            if np.isinf(part).any():
                words.update(stray_words(part, batch, name)[1].to_pylist())
        return cls(cells[finite], words, len(cells))

    @property
    def n_present(self) -> int:
        return len(self.values) + self.words.total()

    @property
    def placeholders(self) -> tuple[str, ...]:
        least = max(_FEWEST_PLACEHOLDERS, _PLACEHOLDER_SHARE * self.n_present)
        return tuple(sorted(word for word, count in self.words.items() if count >= least))

    def has_levels(self) -> bool:
        """Whether words that repeat are among few values, as in 0, 1, 2, 3+."""
        if not (repeats := [count for count in self.words.values() if count > 1]):
            return False
        n_numbers = len(np.unique(self.values))
        n_levels = n_numbers + len(self.words)
        are_few = n_levels <= min(_VALUES_PER_LEVEL * len(repeats), self.n_present / 2)
        return are_few and (sum(repeats) >= _LEVEL_SHARE * self.n_present or n_numbers == 1)

    def is_mixed(self) -> bool:
        """Whether the strays are too many to be slips."""
        n_strays = self.words.total() - sum(self.words[word] for word in self.placeholders)
        return n_strays > max(2, _MOST_STRAYS * self.n_present)

"""Runs serial kernels in chunks on Python threads.

Numba's own threading layers either kill a forked child or abort under concurrent callers, and
they hold Ctrl-C back. A pool that lives for one call has none of these faults.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral
from typing import NamedTuple, TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers(NamedTuple):
    """How many threads to use, and whether to show a progress bar."""

    threads: int = 1
    progress: bool = False

    @classmethod
    def from_n_jobs(cls, n_jobs: int | None, progress: bool = False) -> "Workers":
        """Read `n_jobs` as scikit-learn does: None is one thread, -1 every core, -2 all but one."""
        if n_jobs is None:
            return cls(1, progress)
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise ValueError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}.")
        threads = int(n_jobs) if n_jobs > 0 else joblib.cpu_count() + 1 + int(n_jobs)
        return cls(max(1, threads), progress)

    def map(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], label: str | None = None
    ) -> list[Result]:
        """Results of `work` on each task, in order. Only labelled steps get a bar.

        Ctrl-C takes effect between tasks, so each should last well under a second.
        """
        if self.threads == 1 or len(tasks) <= 1:
            return self._collect(map(work, tasks), len(tasks), label)
        pool = ThreadPoolExecutor(min(self.threads, len(tasks)))
        try:
            return self._collect(pool.map(work, tasks), len(tasks), label)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def over_ranges(
        self, work: Callable[[int, int], Result], total: int, size: int, label: str | None = None
    ) -> list[Result]:
        """Results of `work(start, stop)` over `range(total)`, cut into pieces of `size`."""
        return self.map(
            lambda start: work(start, min(start + size, total)), range(0, total, size), label
        )

    def _collect(self, results: Iterator[Result], total: int, label: str | None) -> list[Result]:
        if not (self.progress and label):
            return list(results)
        from tqdm.auto import tqdm

        return list(tqdm(results, total=total, desc=label, unit="chunk"))


SERIAL = Workers()

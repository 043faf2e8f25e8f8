"""Runs serial kernels in chunks on Python threads.

Numba's own threading layers either kill a forked child or abort under concurrent callers, and
they hold Ctrl-C back. A plain pool has none of these faults.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from numbers import Integral
from queue import SimpleQueue
from threading import Thread
from typing import NamedTuple, TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")

# Counting them reads several files, which takes longer than scoring a row.
_cores = cache(joblib.cpu_count)


class _Pool:
    """Threads that stay between steps, since starting one takes as long as a small step.

    A ThreadPoolExecutor takes its locks in Python code, where a Ctrl-C can leave one held.
    """

    def __init__(self) -> None:
        self.jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.size = 0

    def submit(self, job: Callable[[], None], copies: int) -> None:
        while self.size < copies:
            Thread(target=self._serve, name="fastoutlier", daemon=True).start()
            self.size += 1
        for _ in range(copies):
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def _take_all(items: deque[Task]) -> Iterator[Task]:
    """Pop items until none is left. Threads may share the deque."""
    with suppress(IndexError):
        while True:
            yield items.popleft()


class Workers(NamedTuple):
    """How many threads to use, whether to show a progress bar, and how much a search may list."""

    threads: int = 1
    progress: bool = False
    most_entries: float = float("inf")  # set by a caller that can retry with fewer rows

    @classmethod
    def from_n_jobs(cls, n_jobs: int | None, progress: bool = False) -> "Workers":
        """Read `n_jobs` as scikit-learn does: None is one thread, -1 every core, -2 all but one."""
        if n_jobs is None:
            return cls(1, progress)
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise ValueError(f"n_jobs must be a non-zero integer or None, got {n_jobs!r}.")
        threads = int(n_jobs) if n_jobs > 0 else _cores() + 1 + int(n_jobs)
        return cls(max(1, threads), progress)

    def map(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], label: str | None = None
    ) -> list[Result]:
        """Results of `work` on each task, in order. Only labelled steps get a bar.

        Ctrl-C takes effect between tasks, so each should last well under a second.
        """
        if not (self.progress and label):
            return self._run(work, tasks)
        from tqdm.auto import tqdm

        with tqdm(total=len(tasks), desc=label, unit="chunk") as bar:

            def work_and_count(task: Task) -> Result:
                result = work(task)
                with bar.get_lock():
                    bar.update()
                return result

            return self._run(work_and_count, tasks)

    def over_ranges(
        self, work: Callable[[int, int], Result], total: int, size: int, label: str | None = None
    ) -> list[Result]:
        """Results of `work(start, stop)` over `range(total)`, cut into pieces of `size`."""
        if 0 < total <= size and not self.progress:
            return [work(0, total)]
        return self.map(
            lambda start: work(start, min(start + size, total)), range(0, total, size), label
        )

    def _run(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        others = min(self.threads, len(tasks)) - 1
        if others < 1:
            return [work(task) for task in tasks]
        waiting, seats = deque(enumerate(tasks)), deque(range(others))
        results: dict[int, Result] = {}
        outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

        def drain() -> None:
            for position, task in _take_all(waiting):
                results[position] = work(task)

        def assist() -> None:
            if next(_take_all(seats), None) is None:
                return  # the step ended before a thread was free
            try:
                drain()
                outcomes.put(None)
            except BaseException as error:
                waiting.clear()
                outcomes.put(error)

        try:
            _pool().submit(assist, others)
            drain()
        finally:
            waiting.clear()  # after Ctrl-C, the others end their task unawaited
        for _ in range(others - len(list(_take_all(seats)))):
            if error := outcomes.get():
                raise error
        return [results[position] for position in range(len(tasks))]


SERIAL = Workers()

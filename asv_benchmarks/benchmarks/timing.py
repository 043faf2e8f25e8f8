"""How asv and the scripts size and measure their work."""

import os
from collections.abc import Callable
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil


def sized(full: int, small: int) -> int:
    """A size, or the small one for a run that only checks that the benchmarks work."""
    return small if os.environ.get("FASTOUTLIER_BENCH_SMALL") == "1" else full


def timed(work: Callable, *arguments, repeats: int = 1, budget: float = inf) -> tuple[Any, float]:
    """The result of `work(*arguments)`, and the least seconds of up to `repeats` runs.

    No further run starts once `budget` seconds are spent.
    """
    times = []
    while True:
        result = None  # or the last result would count towards this run's peak memory
        start = perf_counter()
        result = work(*arguments)
        times.append(perf_counter() - start)
        if len(times) >= repeats or sum(times) >= budget:
            return result, min(times)


def best_time(work: Callable, *arguments, repeats: int = 1, budget: float = inf) -> float:
    """The seconds alone of `timed`."""
    return timed(work, *arguments, repeats=repeats, budget=budget)[1]


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if psutil.LINUX:  # where getrusage would start from the parent's peak
        return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    if psutil.WINDOWS:
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)

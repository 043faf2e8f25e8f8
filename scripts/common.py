"""What the scripts share: asv's timing and workloads, and Markdown tables."""

import sys
from pathlib import Path

# They live with the benchmarks, the one folder that asv keeps when it measures another commit.
sys.path.append(str(Path(__file__).resolve().parents[1] / "asv_benchmarks"))

from benchmarks import workloads
from benchmarks.timing import best_time, peak_bytes, timed

__all__ = ["best_time", "peak_bytes", "print_header", "print_row", "timed", "workloads"]


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")

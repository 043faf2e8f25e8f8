"""Time PCOD's fit at several clique sizes, beside LOF's at its default k.

    python scripts/time_pcod.py DATA

DATA/tabular holds NAME.npz files with rows `X`. Each fit runs in a process of its own, whose peak
memory includes Python, the libraries and the data. Run it twice if nothing is compiled yet.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import best_time, peak_bytes

from fastoutlier import LOF, PCOD

SETS = ["cover", "shuttle", "campaign"]
SIZES = [2, 5, 10]


def measure(detector, path):
    """The best of three fits in seconds, and the process's peak memory in MB."""
    return best_time(detector.fit, np.load(path)["X"], repeats=3), peak_bytes() / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    folder = parser.parse_args().data / "tabular"
    print(f"| Data | LOF | {' | '.join(f'PCOD, size {size}' for size in SIZES)} |")
    print("|---" * (len(SIZES) + 2) + "|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in SETS:
            path = folder / f"{name}.npz"
            (lof, _), *results = (
                pool.submit(measure, detector, path).result()
                for detector in [LOF(), *map(PCOD, SIZES)]
            )
            cells = [f"{took:.2f} s ({took / lof:.1f}x), {peak:.0f} MB" for took, peak in results]
            rows, columns = np.load(path)["X"].shape
            print(
                f"| {name}, {rows:,} x {columns} | {lof:.2f} s | {' | '.join(cells)} |", flush=True
            )


if __name__ == "__main__":
    main()

"""Measures the exact search beyond the peer comparison.

    python scripts/profile_search.py DATA_FOLDER [phases choice new-rows scale start-up]

Run it with nothing else on the machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import best_time, print_header, print_row, timed, workloads

from fastoutlier import LOF
from fastoutlier._parallel import Workers
from fastoutlier.index import choice as chooser
from fastoutlier.index import plan, radius, scan, tree
from fastoutlier.space.metric import Metric

PHASES = {
    "copies and tree": [(Metric, "collapse")],
    "blocks": [(tree.TreeSearch, "__init__"), (scan.FlatSearch, "__init__")],
    "probe": [(chooser, "make_plan")],
    "search and check": [(tree.TreeSearch, "nearest"), (scan.FlatSearch, "nearest")],
    "ties": [(radius.RadiusIndex, "nearest")],
    "scores": [(LOF, "_fit_graph"), (LOF, "_adopt")],
}


def shares(run, targets, counts=lambda *arguments: True):
    """The share of `run` spent in each name's functions. A nested call counts for the outer one."""
    spent, inside = Counter(), []

    def counted(name, function):
        def wrapper(*arguments, **keywords):
            if inside or not counts(*arguments):
                return function(*arguments, **keywords)
            inside.append(name)
            result, seconds = timed(partial(function, *arguments, **keywords))
            spent[inside.pop()] += seconds
            return result

        return wrapper

    with ExitStack() as stack:
        for name, places in targets.items():
            for owner, attribute in places:
                function = counted(name, getattr(owner, attribute))
                stack.enter_context(patch.object(owner, attribute, function))
        total = best_time(run)
    return {name: spent[name] / total for name in targets}


def phases(folder):
    """Where one core's time goes, the share outside parallel steps, and the gain from two cores."""
    print_header("Workload", "one core, s", *PHASES, "serial", "two cores")
    for title, (make, k, _) in workloads.main_workloads(folder).items():
        X = make()
        one, two = (partial(LOF(k, n_jobs=jobs).fit, X) for jobs in (1, 2))
        alone, together = map(
            min, zip(*((best_time(one), best_time(two)) for _ in range(4)), strict=True)
        )
        split = shares(one, PHASES).values()
        parallel = shares(
            one, {"map": [(Workers, "map")]}, lambda _, work, tasks, *rest: len(tasks) > 1
        )
        cells = [f"{share:.0%}" for share in split]
        print_row(
            title, f"{alone:.3g}", *cells, f"{1 - parallel['map']:.1%}", f"{alone / together:.2f}x"
        )


def choice(folder):
    """The probe's choice against each strategy forced."""
    print_header("Workload", "chosen, s", "tree, s", "scan, s", "over the better")
    for title, (make, k, metric) in (
        workloads.main_workloads(folder) | workloads.other_workloads()
    ).items():
        X, times = make(), []
        fit = partial(LOF(k, metric=metric).fit, X)
        for strategy in (None, "tree", "scan"):
            if strategy == "scan" and len(X) > 150_000:
                continue  # tens of seconds
            with patch.object(plan, "STRATEGY", strategy):
                first = best_time(fit)
                repeats = 1 if times and first > 2 * times[0] else max(2, int(0.3 / first))
                times.append(min(first, best_time(fit, repeats=repeats)))
        cells = [f"{seconds:.3g}" for seconds in times] + ["-"] * (3 - len(times))
        print_row(title, *cells, f"{times[0] / min(times[1:]):.2f}x")


def new_rows(folder):
    """Scoring against a 100,000-row model. scikit-learn's million is ten times its 100,000."""
    from sklearn.neighbors import LocalOutlierFactor

    print_header(
        "Model", "1M rows, s", "scikit-learn", "gain", "one row, us", "scikit-learn", "gain"
    )
    for title, make in {
        "mixture x 3": partial(workloads.mixture, columns=3),
        "mixture x 10": partial(workloads.mixture, columns=10),
        "Gaussian x 20": partial(workloads.gaussian, columns=20),
    }.items():
        rows = make(1_100_000)
        X, new = rows[:100_000], rows[100_000:]
        ours, theirs = LOF().fit(X), LocalOutlierFactor(novelty=True, n_jobs=-1).fit(X)

        def one_by_one(model, new=new):
            singles = np.split(new[:200], 200)
            return best_time(lambda: list(map(model.score_samples, singles)), repeats=3) / 200 * 1e6

        bulk = best_time(ours.score_samples, new, repeats=2)
        their_bulk = 10 * best_time(theirs.score_samples, new[:100_000])
        # Its threads only slow a single row down.
        single, their_single = one_by_one(ours), one_by_one(theirs.set_params(n_jobs=None))
        cells = f"{bulk:.3g}", f"{their_bulk:.3g}", f"{their_bulk / bulk:.1f}x"
        print_row(
            title, *cells, f"{single:.0f}", f"{their_single:.0f}", f"{their_single / single:.1f}x"
        )


def python(code, **environment):
    """What `code` prints in a new process."""
    command = [sys.executable, "-c", code]
    options = {"cwd": Path(__file__).parent, "env": os.environ | environment, "text": True}
    return subprocess.check_output(command, **options)


def scale(folder):
    """Time and the whole process's peak memory, from a million rows to ten million."""
    print_header("Mixture x 3", "seconds", "peak GB")
    for rows in (10**6, 10**7):
        seconds, peak = python(
            "import common, fastoutlier\n"
            f"X = common.workloads.mixture({rows}, 3)\n"
            "print(common.best_time(lambda: fastoutlier.LOF().fit(X), repeats=3))\n"
            "print(common.peak_bytes())"
        ).split()
        print_row(f"{rows:,}", f"{float(seconds):.3g}", f"{int(peak) / 1e9:.2f}")


def start_up(folder):
    """A new process that imports and fits 1,000 rows, before and after the kernels are cached."""
    fit = "import numpy; from {} as D; D().fit(numpy.random.default_rng(0).random((1000, 10)))"
    with tempfile.TemporaryDirectory() as cache:
        ours = partial(python, fit.format("fastoutlier import LOF"), NUMBA_CACHE_DIR=cache)
        theirs = partial(python, fit.format("sklearn.neighbors import LocalOutlierFactor"))
        first = best_time(ours)
        cached, reference = best_time(ours, repeats=5), best_time(theirs, repeats=5)
    print_header("first ever, s", "cached, s", "scikit-learn, s", "ratio")
    print_row(f"{first:.3g}", f"{cached:.3g}", f"{reference:.3g}", f"{cached / reference:.2f}x")


if __name__ == "__main__":
    parts = {
        part.__name__.replace("_", "-"): part
        for part in (phases, choice, new_rows, scale, start_up)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds tabular/")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options.data)

"""Ctrl-C from inside the work, at the same places in every run."""

import sys

import numba
import numpy as np
from scipy import sparse

import fastoutlier
from fastoutlier._kernels.jit import kernel

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 3))
ONE_WAY = sparse.coo_array((np.ones(10_000), rng.integers(1000, size=(2, 10_000))))
GRAPH = ONE_WAY + ONE_WAY.T
JOBS = {
    "fit": lambda: fastoutlier.FINFLO(n_jobs=2).fit(X).outlier_scores_,
    "clique": lambda: fastoutlier.maximum_clique(GRAPH, n_jobs=2),
}

# It marks a Ctrl-C as pending, as the signal's handler does, and needs no GIL.
press_ctrl_c = numba.types.ExternalFunction("PyErr_SetInterrupt", numba.types.void())


@kernel
def two_arrays(interrupt):
    if interrupt:
        press_ctrl_c()
    return np.zeros(3), np.ones(3)


def at_every_call(name):
    """Interrupt a job at each place where it enters a function, and count those that came out.

    Python looks for a Ctrl-C on entering one, also when Numba calls it to hand a result back.
    """
    job, seen, dropped, caught = JOBS[name], set(), [], 0
    expected = job()

    def interrupt_at_a_new_place(frame, event, argument):
        place = frame.f_code, frame.f_back.f_code, frame.f_back.f_lineno
        if place not in seen:
            seen.add(place)
            raise KeyboardInterrupt  # which also ends the tracing

    # Python itself drops one that lands in a finaliser.
    sys.unraisablehook = lambda report: dropped.append(report.exc_type)
    while True:
        before = len(seen)
        dropped.clear()
        try:
            sys.settrace(interrupt_at_a_new_place)
            result = job()
        except KeyboardInterrupt:
            caught += 1
            continue
        finally:
            sys.settrace(None)
        np.testing.assert_array_equal(result, expected)
        if len(seen) == before:
            return caught
        assert dropped == [KeyboardInterrupt], "an interrupt was swallowed"

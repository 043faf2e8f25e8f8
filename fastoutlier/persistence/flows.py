"""What is saved of KNNFS and FlowDetector."""

from datetime import timedelta

import numpy as np

from fastoutlier._kernels.flows.divergence import Distributions
from fastoutlier._kernels.flows.history import DAY, History
from fastoutlier._kernels.flows.windows import NEVER
from fastoutlier.flows.clock import Clock
from fastoutlier.flows.detector import FlowDetector
from fastoutlier.flows.knnfs import KNNFS
from fastoutlier.flows.rows import Rows
from fastoutlier.flows.settings import SECOND, Settings, zone_name
from fastoutlier.flows.state import FeedState, blank_marks
from fastoutlier.persistence.record import LARGEST_COUNT, Record, Tree

_KNNFS_PARAMETERS = ("n_neighbors", "threshold", "smoothing", "symmetric", "n_jobs")
_DURATIONS = ("window", "step", "warmup", "max_gap", "max_delay")
_FARTHEST = 10_400 * 365 * DAY  # of a row's time from 1970, with room for a warm-up
# Far beyond any traffic, and far short of an overflow in the kernels.
_MOST_FLOW, _LEAST_LEVEL = 1e30, 1e-30
_MOST_JITTER = 30 * SECOND


def pack_knnfs(model: KNNFS) -> Tree:
    store, size = model._fitted_store(), model._size
    return {
        "parameters": {name: getattr(model, name) for name in _KNNFS_PARAMETERS},
        "shares": store.shares[:size],
        "logarithms": store.logs[:size],
    }


def unpack_knnfs(saved: Record) -> KNNFS:
    model = KNNFS(**saved.record("parameters").scalars(_KNNFS_PARAMETERS))
    shares = saved.array("shares", np.float64, (None, None), 5e-324, 1 + 1e-9)
    saved.require(shares.size and np.allclose(shares.sum(axis=1), 1), "are no histograms", "shares")
    # The logarithms are stored since another processor may round them differently.
    logs = saved.array("logarithms", np.float64, shares.shape)
    saved.require(np.allclose(logs, np.log(shares)), "don't match the shares", "logarithms")
    model._store, model._size = Distributions(shares, logs), len(shares)
    return model


def pack_flow_detector(detector: FlowDetector) -> Tree:
    state, n_locations = detector.state, len(detector.state.closed_until)
    named = state.labels.dtype.kind == "U"
    parameters = detector.settings._asdict() | {"n_jobs": detector.n_jobs}
    return {
        "holidays": parameters.pop("holidays"),
        "parameters": parameters,
        "clock": state.clock and state.clock._asdict(),
        "per_vehicle": state.per_vehicle,
        "location_names": state.labels.tolist() if named else None,
        "location_numbers": None if named else state.labels,
        **{name: getattr(state, name) for name in blank_marks(0)},
        "latest": state.latest,
        "outages": state.outages,
        "pending": state.pending._asdict(),
        "history": {name: array[:n_locations] for name, array in state.history._asdict().items()},
    }


def unpack_flow_detector(saved: Record) -> FlowDetector:
    parameters = saved.record("parameters")
    arguments = parameters.scalars((*Settings._fields, "n_jobs"))
    for name in filter(parameters.has, _DURATIONS):
        arguments[name] = timedelta(microseconds=parameters.integer(name))
    bits = parameters.integer("weekend", 0, 127)
    arguments["weekend"] = [day for day in range(7) if bits >> day & 1]
    days = saved.array("holidays", np.int64, (None,), -719_162, 2_932_896)  # years 1 to 9999
    arguments["holidays"] = days.view("M8[D]").tolist()
    detector = FlowDetector(**arguments)
    if not saved.has("clock"):  # no row has come yet
        return detector

    clock = saved.record("clock")
    zone = zone_name(clock.text("zone")) if clock.has("zone") or clock.flag("zoned") else None
    if saved.has("location_names"):
        labels = np.array(saved.texts("location_names"), str)
    else:
        kinds = np.int64, np.uint64, np.float64
        labels = saved.array("location_numbers", kinds, (None,), -np.inf, np.inf)
    saved.require(len(np.unique(labels)) == len(labels), "names a location twice")
    n_locations = max(len(labels), 1)
    closed_until, last_rows = (_times(saved, n, n_locations) for n in ("closed_until", "last_rows"))
    seen = last_rows != NEVER
    saved.require((last_rows < closed_until)[seen].all(), "lie in open windows", "last_rows")
    latest = saved.integer("latest", NEVER, _FARTHEST)
    saved.require(latest >= -_FARTHEST or latest == NEVER, "is no time", "latest")
    detector.state = FeedState(
        clock=Clock(clock.flag("zoned"), zone),
        per_vehicle=saved.flag("per_vehicle"),
        labels=labels,
        closed_until=closed_until,
        reported_until=_times(saved, "reported_until", n_locations),
        last_rows=last_rows,
        lags=saved.array("lags", np.int64, (n_locations,), 0, 2 * _FARTHEST),
        rises=saved.array("rises", np.float64, (n_locations, 4)),
        history=_unpack_history(saved.record("history"), detector.state.history, seen),
        pending=_unpack_pending(saved.record("pending"), closed_until),
        latest=latest,
        outages=np.unique(saved.array("outages", np.int64, (None,), -_FARTHEST, _FARTHEST)),
    )
    return detector


def _times(saved: Record, name: str, length: int) -> np.ndarray:
    times = saved.array(name, np.int64, (length,), NEVER, _FARTHEST)
    saved.require(((times == NEVER) | (times >= -_FARTHEST)).all(), "holds no time", name)
    return times


def _unpack_pending(saved: Record, closed_until: np.ndarray) -> Rows:
    locations = saved.array("locations", np.int64, (None,), 0, len(closed_until) - 1)
    rows = Rows(
        locations=locations,
        times=saved.array("times", np.int64, locations.shape, -_FARTHEST, _FARTHEST),
        totals=saved.array("totals", np.float64, locations.shape, 0, _MOST_FLOW),
        n_known=saved.array("n_known", np.int64, locations.shape, 0, LARGEST_COUNT),
        n_rows=saved.array("n_rows", np.int64, locations.shape, 1, LARGEST_COUNT),
    )
    moves = np.diff(locations)
    saved.require(((moves > 0) | (moves == 0) & (np.diff(rows.times) > 0)).all(), "is not sorted")
    is_open = rows.times >= closed_until[locations] - _MOST_JITTER
    saved.require(is_open.all(), "has rows of closed windows")
    return rows


def _unpack_history(saved: Record, blank: History, seen: np.ndarray) -> History:
    """`blank` gives the types and shapes; `seen` says which locations have a current row."""

    def array(name: str, low: float, high: float, gaps: bool = False) -> np.ndarray:
        like = getattr(blank, name)
        return saved.array(name, like.dtype, (len(seen), *like.shape[1:]), low, high, gaps)

    history = History(
        flows=array("flows", 0, _MOST_FLOW, gaps=True),
        levels=array("levels", 0, _MOST_FLOW),
        weekdays=array("weekdays", 0, blank.profiles.shape[2] - 1),
        joined=array("joined", 0, 1),
        n_stored=array("n_stored", 0, LARGEST_COUNT),
        n_fitted=array("n_fitted", 0, LARGEST_COUNT),
        profiles=array("profiles", -_MOST_FLOW, _MOST_FLOW),
        variances=array("variances", 0, _MOST_FLOW),
        spreads=array("spreads", 0, _MOST_FLOW),
        recent=array("recent", -1, _MOST_FLOW**2),
        n_recent=array("n_recent", 0, LARGEST_COUNT),
        coverage=array("coverage", 0, blank.flows.shape[3]),
        day=array("day", NEVER, _FARTHEST // DAY),
        warm_at=array("warm_at", -_FARTHEST, _FARTHEST),
        warmed=array("warmed", 0, 1),
        level=array("level", 0, _MOST_FLOW),
        threshold=array("threshold", 0, np.inf),
        largest_flow=array("largest_flow", 0, _MOST_FLOW),
        before=array("before", -1, _MOST_FLOW),
        run=array("run", 0, _MOST_FLOW**2),
        stride=array("stride", 0, blank.flows.shape[3]),
        gaps=array("gaps", 0, 2**31),
    )
    fits = not (blank.flows.shape[3] % history.stride.clip(1)).any()
    saved.require(fits, "is no share of a window", "stride")
    stored = np.arange(history.joined.shape[2]) < history.n_stored[..., None]
    usable = (history.levels >= _LEAST_LEVEL) & ~np.isnan(history.flows).all(axis=3)
    saved.require(usable[stored].all(), "holds a window without flows or a level")
    saved.require((history.recent[:, 1:] >= 0).all(), "holds a negative flow", "recent")
    begun = seen | history.warmed[:, 0]
    saved.require((history.level[begun] >= _LEAST_LEVEL).all(), "is zero", "level")
    return history

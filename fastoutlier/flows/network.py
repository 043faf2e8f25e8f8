"""Joins incidents across locations into events."""

import numpy as np
import pandas as pd

from fastoutlier.flows.alarms import incidents_of
from fastoutlier.flows.days import FEWEST_FELLOWS, Days, change, medians
from fastoutlier.flows.settings import Duration

_LULL = pd.Timedelta("12h")  # a night doesn't end a storm
_SURE = 4  # standard deviations over the usual number of locations in alarm
# A location departs from its fellows if its change passes twice theirs by this much.
_DEPARTURE = np.log(2)


def events(
    windows: pd.DataFrame, *, min_windows: int = 1, max_lull: Duration = "0s"
) -> pd.DataFrame:
    """What happened across the network, one row each, sorted by start.

    Incidents are joined while unusually many locations are in alarm, as in a storm. One that
    departs from the rest is its own event. Faults and shifts are joined if they start together.
    Each event has its start, end, locations (a list), kind and direction as in `incidents`, total
    observed and expected flow, and severity. The keywords are those of `incidents`.
    """
    return events_of(days := Days(windows, "events"), incidents_of(days, min_windows, max_lull))


def events_of(days: Days, found: pd.DataFrame) -> pd.DataFrame:
    is_traffic = found["kind"] == "traffic"
    traffic, others = found[is_traffic], found[~is_traffic]
    shared = _shared_spells(days, traffic)
    alone = pd.concat([traffic[shared < 0], _calm_amid(days, traffic, shared)], ignore_index=True)
    alone = alone.sort_values(["place", "start"], ignore_index=True)
    latest = alone.groupby("place")["end"].cummax().shift()
    begins = (alone["place"].diff() != 0) | (alone["start"] - latest > _LULL)
    together = others.groupby(["kind", "start", others["direction"].fillna("")]).ngroup()
    keys = (
        3 * shared[shared >= 0],
        3 * begins.to_numpy(bool).cumsum() + 1,
        3 * together.to_numpy(int) + 2,
    )
    members = pd.concat([traffic[shared >= 0], alone, others], ignore_index=True)
    groups = members.groupby(key := np.concatenate(keys))
    out = groups.agg(start=("start", "min"), end=("end", "max"), kind=("kind", "first"))
    pairs = np.unique(np.column_stack([key, members["place"]]) @ [n := len(days.labels) or 1, 1])
    labels, edges = days.labels.take(pairs % n).tolist(), (pairs // n).searchsorted(out.index)
    labels = [None if label != label else label for label in labels]
    lists = [labels[a:b] for a, b in zip(edges, [*edges[1:], len(pairs)], strict=False)]
    out.insert(2, "locations", pd.Series(lists, out.index, object))
    signs = (
        members["direction"].map({"above": 1.0, "below": -1.0}).astype(float) * members["severity"]
    )
    sides = np.sign(signs.groupby(key).sum(min_count=1))
    out["direction"] = sides.map({1.0: "above", 0.0: "above", -1.0: "below"})
    out[["observed", "expected", "severity"]] = groups[["observed", "expected", "severity"]].sum(
        min_count=1
    )
    return out.sort_values("start", kind="stable", ignore_index=True)


def _shared_spells(days: Days, traffic: pd.DataFrame) -> np.ndarray:
    """For each incident, the number of the network's spell that it is a part of, or -1."""
    n, is_above = len(days.times), (traffic["direction"] == "above").to_numpy(int)
    if not len(traffic):
        return np.empty(0, int)
    first, stop = (days.times.searchsorted(traffic[name]) for name in ("start", "end"))
    steps = np.zeros((2, n + 1))
    np.add.at(steps, (is_above, first), 1)
    np.add.at(steps, (is_above, stop), -1)
    in_alarm = steps.cumsum(axis=1)[:, :n]
    # False alarms come at all times, so the usual count is taken without the busiest times.
    scored = in_alarm[:, first.min() :]
    usual = np.minimum(scored, np.quantile(scored, 0.9, axis=1, keepdims=True)).mean(
        axis=1, keepdims=True
    )
    is_busy = in_alarm > np.minimum(
        np.maximum(usual + _SURE * np.sqrt(usual), 1), max(len(days.labels) / 2, 1)
    )
    busy = np.flatnonzero(is_busy.any(axis=0))
    if not len(busy):
        return np.full(len(traffic), -1)
    length = (traffic["end"] - traffic["start"]).min()
    spell_of = np.append(0, np.cumsum(np.diff(days.times[busy]) > _LULL + length))
    spells = np.full(len(traffic), -1)
    for side in 0, 1:
        times, own = np.flatnonzero(is_busy[side]), np.flatnonzero(is_above == side)
        if not len(times):
            continue
        # In a small network, the same change on the same day is no accident either.
        is_small = usual[side, 0] * n / len(days.dates) < 2
        low, high = first[own], stop[own]
        if is_small:
            low = days.day_of_time.searchsorted(days.day_of_time[low])
            high = days.day_of_time.searchsorted(days.day_of_time[high - 1], "right")
        met = times[np.minimum(times.searchsorted(low), len(times) - 1)]
        meets = (met >= low) & (met < high)
        spells[own[meets]] = spell_of[busy.searchsorted(met[meets])]
    sizes = np.abs(change(traffic["observed"], traffic["expected"]))
    fellows = sizes.groupby(2 * spells + is_above).transform("median")
    return np.where(sizes > 2 * fellows + _DEPARTURE, -1, spells)


def _calm_amid(days: Days, traffic: pd.DataFrame, spells: np.ndarray) -> pd.DataFrame:
    """The days on which a location had no alarm, yet was far from a network that had changed."""
    if len(days.labels) <= FEWEST_FELLOWS or not (spells >= 0).any():
        return traffic[:0]
    changes = change(*days.totals)
    network = medians(changes.T, FEWEST_FELLOWS)
    changed = np.flatnonzero(np.abs(network) > _DEPARTURE / 2)
    departures = changes[:, changed] - network[changed]
    spreads = 1.48 * medians(np.abs(departures).T)
    is_far = np.abs(departures) > np.maximum(_DEPARTURE * 0.75, _SURE * spreads)
    in_alarm = np.zeros((len(days.labels), len(days.dates) + 1), int)
    np.add.at(in_alarm, (traffic["place"], days.day_of(traffic["start"])), 1)
    np.add.at(
        in_alarm, (traffic["place"], days.day_of(traffic["end"] - pd.Timedelta("1s")) + 1), -1
    )
    places, at = np.nonzero(is_far & (in_alarm.cumsum(axis=1)[:, changed] == 0))
    (start, end), observed = (
        days.bounds(changed[at], changed[at]),
        days.totals[0][places, changed[at]],
    )
    columns = {
        "place": places,
        "start": start,
        "end": end,
        "kind": "traffic",
        "direction": np.where(departures[places, at] > 0, "above", "below"),
        "observed": observed,
        "expected": days.totals[1][places, changed[at]] * np.exp(network[changed[at]]),
        "severity": np.abs(departures[places, at]) * ((end - start) / pd.Timedelta("1h")),
    }
    return pd.DataFrame(columns)

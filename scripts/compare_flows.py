"""Time the flow functions against NumPy, pandas, polars and DuckDB, on generated data.

    python scripts/compare_flows.py divergence   # kl_neighbors against chunked NumPy
    python scripts/compare_flows.py counting     # whole detection against merely counting
    python scripts/compare_flows.py feed         # 900M records in chunks: time and peak memory

Each peer starts from its own in-memory table, built outside the timing. Answers are compared.
"""

import argparse

import numpy as np
import pandas as pd
from common import peak_bytes, timed, workloads

from fastoutlier import FlowDetector, kl_neighbors

DAYS = 60


def numpy_divergences(queries, library, k, chunk):
    """The k smallest divergences per query, without their indices."""

    def smoothed(rows):
        return (rows / rows.sum(axis=1, keepdims=True) + 1e-6) / (1 + 1e-6 * rows.shape[1])

    shares, minus_logs = smoothed(queries), -np.log(smoothed(library)).T
    smallest = []
    for first in range(0, len(shares), chunk):
        products = shares[first : first + chunk] @ minus_logs
        products.partition(k - 1, axis=1)
        smallest.append(np.sort(products[:, :k]))
    return np.concatenate(smallest) + (shares * np.log(shares)).sum(axis=1, keepdims=True)


def compare_divergence(options):
    rng = np.random.default_rng(0)
    n_queries, n_rows = int(20_000 * options.scale), int(50_000 * options.scale)
    kinds = {
        "Dirichlet shares": lambda n: workloads.histograms(n, rng),
        "Poisson counts, a third of bins empty": lambda n: rng.poisson(1.0, (n, 64)),
    }
    print("| Histograms | kl_neighbors, s | NumPy, s | Ratio |\n|---|---|---|---|")
    for name, generate in kinds.items():
        queries, library = generate(n_queries), generate(n_rows)
        (found, _), ours = timed(kl_neighbors, queries, library, 10, repeats=3)
        runs = [timed(numpy_divergences, queries, library, 10, chunk) for chunk in (64, 512)]
        np.testing.assert_allclose(found, runs[0][0], atol=1e-12)
        peer = min(seconds for _, seconds in runs)
        print(f"| {name} | {ours:.2f} | {peer:.2f} | {peer / ours:.1f} |")


def peer_counters(times, is_sorted):
    """For each peer, the ways in which it can count per minute."""
    import duckdb
    import polars

    series = pd.Series(times)
    indexed = pd.Series(np.zeros(len(times), np.int8), index=times)
    frame = polars.DataFrame({"time": times})
    database = duckdb.connect()
    database.register("frame", frame.to_arrow())
    database.execute("CREATE TABLE records AS SELECT * FROM frame")

    def sql(minute):
        query = f"SELECT {minute}, count(*) AS n FROM records GROUP BY 1"
        return database.execute(query).fetchnumpy()["n"]

    minute = polars.col("time").dt.truncate("1m")
    ways = {
        "pandas": [lambda: series.dt.floor("min").value_counts(sort=False)],
        "polars": [
            lambda key=key: frame.lazy().group_by(key).len().collect()["len"]
            for key in (minute, polars.col("time").to_physical() // workloads.MINUTE)
        ],
        "DuckDB": [
            lambda: sql("date_trunc('minute', time)"),
            lambda: sql(f"epoch_ns(time) // {workloads.MINUTE}"),
        ],
    }
    if is_sorted:
        ordered = frame.set_sorted("time")
        ways["pandas"].append(lambda: indexed.resample("min").size())
        ways["polars"].append(
            lambda: ordered.group_by_dynamic("time", every="1m").agg(polars.len())["len"]
        )
    return ways


def compare_counting(options):
    rng = np.random.default_rng(0)
    per_day = int(50e6 * options.scale) // DAYS
    times = workloads.vehicles(DAYS, per_day, rng)
    print("| Order | Whole detection, s | pandas, s | polars, s | DuckDB, s | Ratio to fastest |")
    print("|---|---|---|---|---|---|")
    for order in ("sorted", "shuffled"):
        if order == "shuffled":
            rng.shuffle(times)
        windows, ours = timed(lambda: FlowDetector("1h", "1min").detect(times), repeats=5)
        assert windows["observed"].sum() == len(times)
        peers = []
        for ways in peer_counters(times, order == "sorted").values():
            runs = [timed(way, repeats=3) for way in ways]
            assert all(counts.sum() == len(times) for counts, _ in runs)
            peers.append(min(seconds for _, seconds in runs))
        cells = " | ".join(f"{seconds:.3f}" for seconds in (ours, *peers))
        print(f"| {order} | {cells} | {min(peers) / ours:.1f} |")


def feed(options):
    rng = np.random.default_rng(0)
    per_day = int(900e6 * options.scale) // DAYS
    detector, seconds, n_counted = FlowDetector("1h", "1min"), 0.0, 0
    for day in range(DAYS):
        times = workloads.day_of_vehicles(day, per_day, rng)
        call = detector.update if day < DAYS - 1 else detector.detect
        windows, spent = timed(call, times)
        seconds += spent
        n_counted += windows["observed"].sum()
    assert n_counted == per_day * DAYS
    print(f"{per_day * DAYS:,} records, a day per call: {seconds:.2f} s in the detector")
    print(f"Peak memory, generating the records included: {peak_bytes() / 1e9:.2f} GB")


def main():
    jobs = {"divergence": compare_divergence, "counting": compare_counting, "feed": feed}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the sizes")
    options = parser.parse_args()
    FlowDetector().update(
        workloads.day_of_vehicles(0, 1000, np.random.default_rng(0))
    )  # compile first
    jobs[options.job](options)


if __name__ == "__main__":
    main()

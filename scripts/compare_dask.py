"""Scoring on a LocalCluster against one process on the same cores.

    python scripts/compare_dask.py time [--rows 10000000] [--detectors LOF FINFLO]
    python scripts/compare_dask.py traffic [--rows 200000] [--columns 2 3 5 8 12 20]

The workers read X in chunks from a file, within their time. The single process starts with X in
memory. Each side runs in fresh processes, and scores a small array before it is timed.
"""

import argparse
import multiprocessing
import os
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import dask.array as da
import numpy as np
from common import best_time, peak_bytes, timed, workloads
from distributed import Client, wait

import fastoutlier
from fastoutlier.distributed import outlier_scores

CHUNK_ROWS = 500_000


def local_cluster(workers):
    return Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def in_fresh_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def on_one_machine(detector, path, workers):
    X = np.load(path)
    detector.set_params(n_jobs=workers).fit(X[:100_000])
    return best_time(detector.fit, X), peak_bytes() / 1e9, detector.outlier_scores_


def read_chunk(path, block_info=None):
    start, stop = block_info[None]["array-location"][0]
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def persisted_scores(detector, X):
    scores, traffic = outlier_scores(detector, X, return_traffic=True)
    wait(scores := scores.persist())
    return scores, traffic


def on_cluster(detector, path, workers):
    chunks = da.core.normalize_chunks((CHUNK_ROWS, -1), np.load(path, mmap_mode="r").shape)
    X = da.map_blocks(read_chunk, path, chunks=chunks, meta=np.empty((0, 0)))
    with local_cluster(workers) as client:
        outlier_scores(detector, X[:100_000]).compute()
        (scores, traffic), seconds = timed(persisted_scores, detector, X)
        peaks = max(client.run(peak_bytes).values()) / 1e9, peak_bytes() / 1e9
        return seconds, peaks, traffic, scores.compute()


def report_time(options):
    print(
        "| Detector | One process, s | Cluster, s | Ratio | One process, GB | Largest worker, GB "
        "| Client, GB | Partitions | Rows sent | Largest relative difference |\n"
        + "|---" * 10
        + "|"
    )
    with tempfile.TemporaryDirectory() as folder:
        np.save(
            path := os.path.join(folder, "X.npy"), workloads.mixture(options.rows or 10_000_000, 3)
        )
        for name in options.detectors:
            job = getattr(fastoutlier, name)(20), path, options.workers
            alone, alone_peak, expected = in_fresh_process(on_one_machine, *job)
            seconds, (worker_peak, client_peak), traffic, scores = in_fresh_process(
                on_cluster, *job
            )
            print(
                f"| {name} | {alone:.1f} | {seconds:.1f} | {seconds / alone:.2f} "
                f"| {alone_peak:.2f} | {worker_peak:.2f} | {client_peak:.2f} "
                f"| {traffic.partitions} | {traffic.share_sent:.1%} "
                f"| {np.abs(scores / expected - 1).max():.0e} |",
                flush=True,
            )


def report_traffic(options):
    warnings.filterwarnings("ignore", "Sending large graph")
    rows = options.rows or 200_000
    print("| Columns | Data | Rows sent | Copies per row |\n" + "|---" * 4 + "|")
    with local_cluster(options.workers):
        for columns in options.columns:
            for make in (workloads.gaussian, workloads.mixture):
                X = da.from_array(make(rows, columns), chunks=(rows // 8, -1))
                scores, traffic = outlier_scores(
                    fastoutlier.KNN(20), X, partition_rows=rows // 8, return_traffic=True
                )
                scores.compute()
                print(
                    f"| {columns} | {make.__name__} | {traffic.share_sent:.0%} "
                    f"| {traffic.copies_per_row:.2f} |",
                    flush=True,
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["time", "traffic"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 3, 5, 8, 12, 20])
    parser.add_argument("--detectors", nargs="+", default=["LOF", "INFLO", "FINFLO", "KNN"])
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    {"time": report_time, "traffic": report_traffic}[options.report](options)

"""Times `fastoutlier score --model` on a Parquet file, beside a pandas and scikit-learn script.

Both sides load a LOF model fitted on standardised rows, stream the file, and write it again with
the scores. Ours is timed as a whole process. The script's loop is timed on the first rows and
scaled up, with its start-up left out. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from common import timed, workloads

DATA = {"mixture": workloads.mixture, "gaussian": workloads.gaussian}
CHUNK = 100_000


def write_files(folder, options):
    X = DATA[options.data](options.train + options.rows, options.columns)
    table = pd.DataFrame(X, columns=[f"x{column}" for column in range(options.columns)], copy=False)
    table[: options.train].to_parquet(folder / "train.parquet", index=False)
    table[options.train :].to_parquet(folder / "new.parquet", index=False)


def run_command(folder, command, cores):
    """Seconds and peak bytes of one run of the command on these cores."""
    process, starting = timed(
        lambda: subprocess.Popen(
            [sys.executable, "-m", "fastoutlier", *command.split()],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
    )
    (_, status, usage), running = timed(os.wait4, process.pid, 0)
    if status:
        sys.exit(f"fastoutlier {command} failed.")
    return starting + running, usage.ru_maxrss * 1024


def run_peer(folder, n_rows):
    """The script's seconds for each row, and its scores."""
    from sklearn.neighbors import LocalOutlierFactor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), LocalOutlierFactor(20, novelty=True, n_jobs=-1))
    model.fit(pd.read_parquet(folder / "train.parquet"))
    scores, seconds = timed(score_in_chunks, model, folder, n_rows)
    return seconds / len(scores), scores


def score_in_chunks(model, folder, n_rows):
    scores, writer = [], None
    for batch in pq.ParquetFile(folder / "new.parquet").iter_batches(min(CHUNK, n_rows)):
        chunk = batch.to_pandas()
        scores.append(-model.score_samples(chunk))
        rows = pa.table(chunk.assign(outlier_score=scores[-1], is_outlier=scores[-1] > 1.5))
        writer = writer or pq.ParquetWriter(folder / "peer.parquet", rows.schema)
        writer.write_table(rows)
        if sum(map(len, scores)) >= n_rows:
            break
    writer.close()
    return np.concatenate(scores)


def compare(folder, options):
    # In a process of its own, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_files, folder, options).result()
    cores = sorted(os.sched_getaffinity(0))
    run_command(folder, "fit train.parquet --detector lof -o model.fo", cores)
    run_command(folder, "score train.parquet --model model.fo", cores)  # fills the JIT cache
    score = "score new.parquet --model model.fo -o scores.parquet"
    every, peak = run_command(folder, score, cores)
    one, _ = run_command(folder, score, cores[:1])
    helped = np.median([run_command(folder, "--help", cores)[0] for _ in range(5)])
    per_row, theirs = run_peer(folder, options.peer_rows)
    ours = pq.read_table(folder / "scores.parquet", columns=["outlier_score"]).column(0).to_numpy()

    print(f"{options.rows:,} x {options.columns} {options.data} rows, {options.train:,} to train")
    print(f"fastoutlier, {len(cores)} cores: {every:.1f} s, peak {peak / 1e9:.2f} GB")
    print(f"fastoutlier, 1 core: {one:.1f} s ({one / every:.2f}x)")
    peer = per_row * options.rows
    print(f"pandas and scikit-learn, from {len(theirs):,} rows: {peer:.0f} s ({peer / every:.1f}x)")
    print(f"scores differ, relatively, by: {np.abs(ours[: len(theirs)] / theirs - 1).max():.1e}")
    print(f"fastoutlier --help: {helped:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", choices=DATA, default="mixture")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--columns", type=int, default=10)
    parser.add_argument("--train", type=int, default=100_000)
    parser.add_argument("--peer-rows", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder), parser.parse_args())


if __name__ == "__main__":
    main()

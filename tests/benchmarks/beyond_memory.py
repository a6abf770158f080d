"""Fit Parquet data that are larger than the workers' combined memory limit, on a cluster on loopback.

    python tests/benchmarks/beyond_memory.py [--rows N] [--workers N] [--memory-limit SIZE]

The memory of each process is sampled from outside, and the fit is compared with the simulation's truth.
"""

import argparse
import logging
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from dask.utils import parse_bytes
from distributed import Client, LocalCluster

import gamlab

PARTITION_ROWS = 250_000
LINEAR = [f"z{j}" for j in range(12)]
FORMULA = "y ~ s(x0) + s(x1) + " + " + ".join(LINEAR)


def truth(data):
    slopes = np.linspace(-0.3, 0.3, len(LINEAR))
    return np.sin(np.pi * data["x0"]) + 0.2 * np.exp(2 * data["x1"]) + data[LINEAR] @ slopes


def partition(seed):
    random, columns = np.random.default_rng(seed), ["x0", "x1", *LINEAR]
    data = pd.DataFrame(random.uniform(size=(PARTITION_ROWS, len(columns))), columns=columns)
    return data.assign(y=random.poisson(np.exp(truth(data))))


@contextmanager
def peak_memory(processes):
    """The greatest resident size of each process, filled in while the block runs."""
    peaks, done = dict.fromkeys(processes, 0), threading.Event()

    def watch():
        while not done.wait(0.05):
            for name, process in processes.items():
                peaks[name] = max(peaks[name], process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def measure(folder, client):
    workers = {worker.name: worker.pid for worker in client.cluster.workers.values()}
    processes = {f"worker {name}": psutil.Process(pid) for name, pid in workers.items()}
    with peak_memory({"client and scheduler": psutil.Process(), **processes}) as peaks:
        start = time.perf_counter()
        model = gamlab.gam(FORMULA, dd.read_parquet(folder), "poisson")
        seconds = time.perf_counter() - start
    restarts = sum(worker.pid != workers[worker.name] for worker in client.cluster.workers.values())
    print(f"fit: {seconds:.0f} s, {model.nobs:,} rows, converged: {model.converged}, restarts: {restarts}")
    print(f"workers' CPU time: {sum(sum(one.cpu_times()[:2]) for one in processes.values()):.0f} s")
    for name, peak in peaks.items():
        print(f"peak memory, {name}: {peak / 1e9:.2f} GB")
    fresh = partition(2**31).clip(0.001, 0.999)
    error = model.predict(fresh, "link") - truth(fresh)
    print(f"root mean square error of the predictor on new rows: {np.sqrt((error**2).mean()):.5f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=25_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-limit", default="1GB", help="of each worker")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        count = options.rows // PARTITION_ROWS
        for seed in range(count):
            partition(seed).to_parquet(Path(folder) / f"part.{seed}.parquet")
        on_disk = sum(path.stat().st_size for path in Path(folder).iterdir())
        print(
            f"data: {count * partition(0).memory_usage().sum() / 1e9:.2f} GB in memory, "
            f"{on_disk / 1e9:.2f} GB in {count} Parquet files; "
            f"combined limit: {options.workers * parse_bytes(options.memory_limit) / 1e9:.2f} GB"
        )
        cluster = LocalCluster(
            n_workers=options.workers,
            threads_per_worker=1,
            memory_limit=options.memory_limit,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.ERROR,
        )
        with cluster, Client(cluster) as client:
            measure(folder, client)


if __name__ == "__main__":
    main()

"""What ten times the rows cost each method, how soon it answers Ctrl-C, and whether it leaks."""

import multiprocessing
import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import fast_cluster as fc
from fast_cluster._runner import Runner
from race import machine
from race.data import Source
from race.job import Array

CALLS = {
    "dbscan": (lambda X, **o: fc.dbscan(X, 0.02 * X.shape[1] ** 1.5, 10, **o), 5_000_000, 100_000),
    "hdbscan": (partial(fc.hdbscan, min_cluster_size=20), 1_500_000, 40_000),
    "kmeans": (partial(fc.kmeans, k=30), 5_000_000, 500_000),
    "fuzzy_cmeans": (partial(fc.fuzzy_cmeans, k=10, max_iter=10), 3_000_000, 300_000),
    "gmm": (partial(fc.gmm, k=5, max_iter=5), 3_000_000, 100_000),
    "kmedoids": (partial(fc.kmedoids, k=10), 60_000, 20_000),
    "single": (partial(fc.linkage, method="single"), 2_000_000, 40_000),
    "ward": (fc.linkage, 700_000, 20_000),
    "average": (partial(fc.linkage, method="average"), 100_000, 15_000),
    "centroid": (partial(fc.linkage, method="centroid"), 200_000, 12_000),
    "diana": (fc.diana, 20_000, 8000),
    "birch": (partial(fc.birch, k=10), 5_000_000, 500_000),
    "monothetic": (lambda X, **o: fc.monothetic(X > 0, 20, **o), 5_000_000, 1_000_000),
    "optics": (partial(fc.optics, min_pts=10), 1_000_000, 20_000),
    "mean_shift": (fc.mean_shift, 3_000_000, 50_000),
    "kprototypes": (partial(fc.kprototypes, k=10), 3_000_000, 300_000),
    "knn_graph": (partial(fc.knn_graph, k=15), 2_000_000, 100_000),
    "leaders": (lambda X, **o: fc.leaders(X, 0.02 * X.shape[1] ** 1.5, **o), 2_000_000, 100_000),
    "leiden": (fc.leiden, 500_000, 100_000),
    "spectral": (partial(fc.spectral, k=5), 50_000, 50_000),
    "silhouette": (lambda X, **o: fc.silhouette(X, X[:, 0] > 0, **o), 40_000, 20_000),
}


def longest_deaf_spell(call: partial[object]) -> float:
    """On one thread, a call reports its progress exactly when it looks for signals."""
    moments = [time.perf_counter()]
    Runner.report = lambda *_: moments.append(time.perf_counter())
    call(n_threads=1)
    return float(np.diff([*moments, time.perf_counter()]).max())


def seconds_and_mb(call: partial[object]) -> tuple[float, float]:
    """From a forked child, whose allocator holds nothing from earlier calls."""

    def measure() -> None:
        machine.reset_peak_memory()
        before, start = machine.peak_memory_mb(), time.perf_counter()
        call()
        results.put((time.perf_counter() - start, machine.peak_memory_mb() - before))

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(target=measure)
    child.start()
    child.join()
    if child.exitcode:
        raise RuntimeError(f"{call.func} failed")
    return results.get()


def tenfold(function: partial[object], X: Array) -> str:
    (seconds, mb), (more_seconds, more_mb) = (
        seconds_and_mb(partial(function, part)) for part in (X[: len(X) // 10], X)
    )
    return f"{len(X):>10,}{more_seconds / seconds:>7.0f}x{more_mb / mb:>7.1f}x"


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def growth_mb(call: partial[object], n_calls: int = 10_000) -> float:
    for index in range(n_calls):
        pickle.loads(pickle.dumps(call()))
        if index == n_calls // 10:
            before = resident_mb()
    return resident_mb() - before


def main(names: list[str]) -> None:
    warnings.simplefilter("ignore")
    source = Source(0, 1.0)
    narrow, wide = source.blobs(5_000_000, 2), source.blobs(1_000_000, 48, dtype=np.float32)
    chosen = {name: CALLS[name] for name in names or CALLS}
    print(
        f"{'ten times the rows':<18}"
        + "".join(f"{f'd={d}':>10}{'time':>8}{'memory':>8}" for d in (2, 48))
    )
    for name, (function, n_narrow, n_wide) in chosen.items():
        print(
            f"{name:<18}{tenfold(function, narrow[:n_narrow])}{tenfold(function, wide[:n_wide])}",
            flush=True,
        )
    long = source.embeddings(4000, 1000)
    print(f"\n{'deaf seconds':<14}{'d=2':>8}{'d=48':>8}{'d=1000':>8}{'MB after 10,000 calls':>24}")
    for name, (function, n_narrow, n_wide) in chosen.items():
        inputs = narrow[:n_narrow], wide[:n_wide], long
        spells = "".join(f"{longest_deaf_spell(partial(function, X)):>8.2f}" for X in inputs)
        print(f"{name:<14}{spells}{growth_mb(partial(function, narrow[:40])):>+24.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

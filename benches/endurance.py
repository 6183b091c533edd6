"""How soon each method would answer Ctrl-C, and whether many calls make the process grow."""

import pickle
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import fast_cluster as fc
from fast_cluster._runner import Runner
from race.data import Source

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
    "silhouette": (lambda X, **o: fc.silhouette(X, X[:, 0] > 0, **o), 40_000, 20_000),
}


def longest_deaf_spell(call: partial[object]) -> float:
    """On one thread, a call reports its progress exactly when it looks for signals."""
    moments = [time.perf_counter()]
    Runner.report = lambda *_: moments.append(time.perf_counter())
    call(n_threads=1)
    return float(np.diff([*moments, time.perf_counter()]).max())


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
    print(f"{'':<14}{'deaf s, d=2':>12}{'d=48':>8}{'growth MB':>11}")
    for name in names or CALLS:
        function, n_narrow, n_wide = CALLS[name]
        spells = [
            longest_deaf_spell(partial(function, X)) for X in (narrow[:n_narrow], wide[:n_wide])
        ]
        growth = growth_mb(partial(function, narrow[:40]))
        print(f"{name:<14}{spells[0]:>12.2f}{spells[1]:>8.2f}{growth:>11.1f}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

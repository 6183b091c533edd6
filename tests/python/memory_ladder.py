"""Runs each method under rising caps on the address space, and prints how each rung ended.

    python memory_ladder.py ROWS COLUMNS [SECONDS [NAME ...]]

A new method needs one line in `CALLS`.
"""

import os
import resource
import signal
import sys
import warnings
from functools import partial

import numpy as np

import fast_cluster as fc

#: Spare bytes, from far too few to plenty.
RUNGS = [int(4e6 * 1.25**step) for step in range(36)]


def halves(X):
    return np.arange(len(X), dtype=np.int32) % 2


CALLS = {
    "kmeans": lambda X: fc.kmeans(X, 2).predict(X),
    "kmeans-cosine": lambda X: fc.kmeans(X, 2, metric="cosine", standardize=True),
    "online": lambda X: fc.OnlineKMeans(2).update(X).predict(X),
    "fuzzy": lambda X: fc.fuzzy_cmeans(X, 2).predict_proba(X),
    "gmm": lambda X: fc.gmm(X, 2).predict_proba(X),
    "gmm-bayesian": lambda X: fc.gmm(X, 2, prior="dirichlet_process").impute(X),
    "gmm-gaps": lambda X: fc.gmm(np.insert(X, 0, np.nan, axis=0), 2, allow_missing=True),
    "gmm-diag": lambda X: fc.gmm(X, 2, covariance="diag").score_samples(X),
    "birch": lambda X: fc.birch(X, 2),
    "birch-unbounded": lambda X: fc.birch(X, max_subclusters=None).tree.centers,
    "kmedoids": lambda X: fc.kmedoids(X, 2).predict(X),
    "kprototypes": lambda X: fc.kprototypes(X, 2, types={0: "nominal"}).predict(X),
    "dbscan": lambda X: fc.dbscan(X, 0.001, 2).predict(X),
    "dbscan-manhattan": lambda X: fc.dbscan(X, 0.001, 2, metric="manhattan"),
    "hdbscan": lambda X: fc.hdbscan(X, 2).predict(X),
    "optics": lambda X: fc.optics(X, 2).cut(0.001),
    "mean_shift": lambda X: fc.mean_shift(X, 0.2).predict(X),
    "k_distances": lambda X: fc.k_distances(X, 2),
    "knn_graph": lambda X: fc.knn_graph(X, 2),
    "leaders": lambda X: fc.leaders(X, 0.001),
    "leiden": lambda X: fc.leiden(X, n_neighbors=2),
    "spectral": lambda X: fc.spectral(X, 2, n_neighbors=2),
    "connected": lambda X: fc.linkage(X, connectivity=fc.knn_graph(X, 2)),
    "reordered": lambda X: fc.linkage(X).reordered(X),
    "diana": fc.diana,
    "monothetic": lambda X: fc.monothetic(X > 0.5),
    "distances": fc.distances,
    "silhouette": lambda X: fc.silhouette(X, halves(X)),
    "compare": lambda X: fc.compare(np.arange(X.size), halves(X.ravel())),
    "davies_bouldin": lambda X: fc.evaluate(X, halves(X)).davies_bouldin,
    "dbcv": lambda X: fc.evaluate(X, halves(X)).dbcv,
    **{
        method: partial(fc.linkage, method=method)
        for method in ("single", "average", "centroid", "ward")
    },
}


def interrupt(*_):
    raise TimeoutError


def climb(call, X, seconds):
    """Stops at the first cap that is enough, or at a call that outlasts its processor time."""
    signal.signal(signal.SIGPROF, interrupt)
    _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
    for spare in RUNGS:
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + spare, ceiling))
        try:
            signal.setitimer(signal.ITIMER_PROF, seconds)
            call(X)
            return "answered"
        except MemoryError:
            print("refused", end=" ", flush=True)
        except TimeoutError:
            return "running"
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            resource.setrlimit(resource.RLIMIT_AS, (ceiling, ceiling))
    return "refused"


def main(n_rows, n_columns, seconds="0.2", *names):
    warnings.simplefilter("ignore")
    X = np.random.default_rng(0).random((int(n_rows), int(n_columns)))
    for name in names or CALLS:
        print(name, end=" ", flush=True)
        # An abort takes only the child with it.
        if os.fork() == 0:
            try:
                print(climb(CALLS[name], X, float(seconds)), flush=True)
            except BaseException as error:
                print(repr(error), flush=True)
            os._exit(0)
        if os.wait()[1]:
            print("aborted", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

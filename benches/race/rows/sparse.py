"""Neighbours, DBSCAN and k-means on sparse text."""

from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job, sparse_job, sparse_rows
from race.machine import allowed_threads
from race.quality import Quality, cost, same
from race.row import OURS, Call, Row, contender

#: The most neighbours that the peer may list for a row: above any row's number, so it is exact.
MOST_LISTED = 1000


@contender(OURS)
def our_graph(job: Job) -> Call:
    import fast_cluster as fc

    X = sparse_rows(job)
    return Call(lambda: fc.knn_graph(X, job.k, metric="cosine"), lambda graph: graph.distances)


@contender("sparse_dot_topn")
def top_products(job: Job) -> Call:
    from sparse_dot_topn import sp_matmul_topn

    def distances(products: Any) -> Array:
        found = np.ones((X.shape[0], job.k + 1))
        rows = np.repeat(np.arange(X.shape[0]), np.diff(products.indptr))
        found[rows, np.arange(products.nnz) - products.indptr[rows]] = 1 - products.data
        return found[:, 1:]

    X, options = sparse_rows(job), {"sort": True, "n_threads": allowed_threads()}
    return Call(lambda: sp_matmul_topn(X, X.T.tocsr(), job.k + 1, **options), distances)


@contender(OURS)
def our_dbscan(job: Job) -> Call:
    import fast_cluster as fc

    X = sparse_rows(job)
    return Call(lambda: fc.dbscan(X, job.eps, 2, metric="cosine"), lambda fit: fit.labels)


@contender("sparse_dot_topn + components")
def products_then_components(job: Job) -> Call:
    from scipy.sparse.csgraph import connected_components
    from sparse_dot_topn import sp_matmul_topn

    def run() -> Array:
        options = {"threshold": 1 - job.eps, "n_threads": allowed_threads()}
        near = sp_matmul_topn(X, X.T.tocsr(), MOST_LISTED, **options)
        parts = connected_components(near, directed=False)[1]
        return np.where(np.bincount(parts)[parts] > 1, parts, -1)

    X = sparse_rows(job)
    return Call(run)


def given_start(job: Job, X: Any) -> dict[str, Any]:
    return {"init": X[job.start].toarray(), "max_iter": job.steps, "tol": 0}


@contender(OURS)
def our_kmeans(job: Job) -> Call:
    import fast_cluster as fc

    X = sparse_rows(job)
    options = given_start(job, X) if job.steps else {}
    return Call(lambda: fc.kmeans(X, job.k, **options), lambda fit: fit.labels)


@contender("scikit-learn")
def sklearn_kmeans(job: Job) -> Call:
    from sklearn.cluster import KMeans

    X = sparse_rows(job)
    model = KMeans(job.k, n_init=1, random_state=0, **(given_start(job, X) if job.steps else {}))
    return Call(lambda: model.fit(X).labels_)


def lloyd_job(source: Source, k: int, steps: int) -> Job:
    X = source.gloss_words()
    start = np.random.default_rng(source.seed).choice(X.shape[0], k, replace=False)
    return sparse_job(X, k=k, steps=steps, start=start)


def inertia(job: Job, labels: Array) -> float:
    """The squared distances from the rows to the means of their clusters."""
    from scipy.sparse import csr_matrix

    X = sparse_rows(job).astype(float)
    shares = np.bincount(labels)[labels] ** -0.5
    sums = csr_matrix((shares, (labels, np.arange(len(labels))))) @ X
    return float(X.data @ X.data - sums.data @ sums.data)


def partition_checksum(_: Job, labels: Array) -> float:
    """The sum of each clustered row's first fellow, which no renumbering changes."""
    _values, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return float((first[inverse] + 1)[labels >= 0].sum())


SAME_CLUSTERS: Quality = same("checksum of the clusters", partition_checksum, 0)

ROWS = [
    Row(
        "knn_graph/sparse-glosses",
        lambda s: sparse_job(s.gloss_words(), k=10),
        our_graph,
        [top_products],
        2,
        same("mean distance", lambda _, distances: float(distances.mean())),
    ),
    Row(
        "dbscan/sparse-names-150k",
        lambda s: sparse_job(s.town_names(150_000), eps=0.2),
        our_dbscan,
        [products_then_components],
        10,
        SAME_CLUSTERS,
    ),
    Row(
        "kmeans/sparse-lloyd-glosses",
        lambda s: lloyd_job(s, k=200, steps=20),
        our_kmeans,
        [sklearn_kmeans],
        20,
        cost("inertia", inertia, 0.001),
    ),
    Row(
        "kmeans/sparse-defaults-glosses",
        lambda s: sparse_job(s.gloss_words(), k=100, steps=0),
        our_kmeans,
        [sklearn_kmeans],
        5,
        cost("inertia", inertia, 0),
    ),
]

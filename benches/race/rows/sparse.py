"""Neighbours and DBSCAN on sparse text."""

from typing import Any

import numpy as np

from race.job import Array, Job, sparse_job, sparse_rows
from race.machine import allowed_threads
from race.quality import Quality, same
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
]

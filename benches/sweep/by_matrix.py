"""The lines of the sweep on sparse text and on mixed tables.

Few peers read either, so most get the distance matrix from the fastest library that does.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job, sparse_job, sparse_rows
from race.machine import allowed_threads
from race.row import OURS, Call, Contender
from race.rows import scores, sparse
from race.rows.kmedoids import fasterpam_medoids
from sweep.jobs import Method

SETTINGS = {"eps": 0.15, "min_pts": 5, "steps": 0}


def text_job(source: Source, X: Any, k: int) -> Job:
    labels = source.rng.integers(k, size=X.shape[0])
    return sparse_job(X, k=k, labels=labels, metric="cosine", **SETTINGS)


def mixed_job(source: Source, X: Array, k: int) -> Job:
    codes, labels = np.digitize(X[:, 6:], [-2, -1, 0, 1]), source.rng.integers(k, size=len(X))
    return Job(X=X[:, :6], codes=codes, k=k, labels=labels, metric="gower", **SETTINGS)


def rows_of(job: Job) -> Any:
    return sparse_rows(job) if job.metric == "cosine" else scores.mixed_table(job)


def matrix_of(X: Any, metric: str) -> Array:
    if metric == "gower":
        from gower import gower_matrix

        return gower_matrix(X)
    # TF-IDF rows have unit length.
    matrix = (X @ -X.T).toarray()
    matrix += 1
    np.fill_diagonal(matrix, 0)
    return np.abs(matrix, out=matrix)


def _dbscan(matrix: Array, job: Job) -> Any:
    from sklearn.cluster import DBSCAN

    return DBSCAN(job.eps, min_samples=job.min_pts, metric="precomputed").fit(matrix)


def _hdbscan(matrix: Array, job: Job) -> Any:
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(15, job.min_pts, metric="precomputed", copy=False).fit(matrix)


def _average(matrix: Array, _: Job) -> Any:
    from fastcluster import linkage
    from scipy.spatial.distance import squareform

    return linkage(squareform(matrix, checks=False), "average", preserve_input=False)


def _silhouette(matrix: Array, job: Job) -> Any:
    from sklearn.metrics import silhouette_score

    return silhouette_score(matrix, job.labels, metric="precomputed", n_jobs=allowed_threads())


#: For each of our functions, its arguments after X, and what a peer does with the matrix.
CALLS: dict[str, tuple[Callable[[Job], tuple[Any, ...]], Callable[[Array, Job], Any]]] = {
    "dbscan": (lambda job: (job.eps, job.min_pts), _dbscan),
    "hdbscan": (lambda _: (15,), _hdbscan),
    "kmedoids": (lambda job: (job.k,), lambda matrix, job: fasterpam_medoids(matrix, job.k)),
    "linkage": (lambda _: ("average",), _average),
    "silhouette": (lambda job: (job.labels,), _silhouette),
}


def _line(name: str, shape: str) -> Method:
    arguments, finish = CALLS[name]

    def ours(job: Job) -> Call:
        import fast_cluster as fc

        X = rows_of(job)
        return Call(lambda: getattr(fc, name)(X, *arguments(job), metric=job.metric))

    def peer(job: Job) -> Call:
        X = rows_of(job)
        return Call(lambda: finish(matrix_of(X, job.metric), job))

    usual_rows, job = (4000, text_job) if shape == "text" else (1000, mixed_job)
    peers = [Contender("a matrix first", peer)]
    line = f"{name} {shape}"
    return Method(line, usual_rows, job, Contender(OURS, ours), lambda _: peers, only=[shape])


BY_MATRIX = [
    *(_line(name, shape) for shape in ("text", "mixed") for name in CALLS),
    *(
        Method(f"{name} sparse", 20_000, text_job, ours, lambda _, p=peer: [p], only=["text"])
        for name, ours, peer in [
            ("kmeans", sparse.our_kmeans, sparse.sklearn_kmeans),
            ("knn_graph", sparse.our_graph, sparse.top_products),
            ("dbscan pairs", sparse.our_dbscan, sparse.products_then_components),
        ]
    ),
]

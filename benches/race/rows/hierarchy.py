"""Agglomerative trees. Most contenders answer with their merge heights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.matrices import blas_condensed, scipy_name
from race.quality import cost, same, total
from race.row import OURS, Call, Contender, Row, contender

HEIGHTS = same("sum of heights", total)
N_SEGMENTS = 50


def heights(tree: Any) -> Array:
    return np.asarray(tree)[:, 2]


def our_linkage(job: Job, rows: str = "X") -> Call:
    import fast_cluster as fc

    X = getattr(job, rows)
    return Call(lambda: fc.linkage(X, job.method, metric=job.metric), heights)


ours = Contender(OURS, our_linkage)


@contender("quitefastmst")
def spanning_tree(job: Job) -> Call:
    from quitefastmst import mst_euclid

    return Call(lambda: mst_euclid(job.X), lambda result: result[0])


@contender("fastcluster vector")
def fastcluster_vector(job: Job) -> Call:
    from fastcluster import linkage_vector

    return Call(lambda: linkage_vector(job.X, job.method), heights)


@contender("fastcluster")
def fastcluster_matrix(job: Job) -> Call:
    from fastcluster import linkage

    metric = "euclidean" if job.metric == "precomputed" else scipy_name(job.metric)
    return Call(lambda: linkage(job.X, job.method, metric), heights)


@contender("BLAS + fastcluster")
def fastcluster_blas(job: Job) -> Call:
    from fastcluster import linkage

    return Call(
        lambda: linkage(blas_condensed(job.X, job.metric), job.method, preserve_input=False),
        heights,
    )


def photo_job(source: Source) -> Job:
    X = source.photo()
    return Job(X=X.reshape(-1, 3), height=X.shape[0], width=X.shape[1])


def pixel_grid(job: Job) -> Any:
    from sklearn.feature_extraction.image import grid_to_graph

    return grid_to_graph(job.height, job.width)


@contender(OURS)
def our_connected_ward(job: Job) -> Call:
    import fast_cluster as fc

    grid = pixel_grid(job)
    return Call(lambda: fc.linkage(job.X, connectivity=grid).cut(N_SEGMENTS), np.asarray)


@contender("scikit-learn")
def sklearn_connected_ward(job: Job) -> Call:
    from sklearn.cluster import AgglomerativeClustering

    model = AgglomerativeClustering(N_SEGMENTS, connectivity=pixel_grid(job))
    return Call(lambda: model.fit(job.X).labels_, np.asarray)


def squared_deviations(job: Job, labels: Array) -> float:
    means = np.stack([np.bincount(labels, column) for column in job.X.T]) / np.bincount(labels)
    return float(np.square(job.X - means.T[labels]).sum())


def ward_tree(job: Job) -> Array:
    from scipy.cluster.hierarchy import linkage

    return np.asarray(linkage(job.X, "ward"))


@contender(OURS)
def our_leaf_order(job: Job) -> Call:
    import fast_cluster as fc

    Z = ward_tree(job)
    return Call(lambda: fc.Dendrogram.from_scipy(Z).reordered(job.X).order, np.asarray)


@contender("SciPy")
def scipy_leaf_order(job: Job) -> Call:
    from scipy.cluster.hierarchy import leaves_list, optimal_leaf_ordering

    Z = ward_tree(job)
    return Call(lambda: optimal_leaf_ordering(Z, job.X), leaves_list)


def path_length(job: Job, order: Array) -> float:
    return float(np.linalg.norm(np.diff(job.X[order], axis=0), axis=1).sum())


def condensed_distances(source: Source) -> Array:
    from scipy.spatial.distance import pdist

    return np.asarray(pdist(source.blobs(10_000, 8)))


def linkage_job(X: Array, method: str, metric: str = "euclidean", **others: Array) -> Job:
    return Job(X=X, method=method, metric=metric, **others)


def linkage_row(
    method: str,
    name: str,
    draw: Callable[[Source], Array],
    peer: Contender,
    target: float,
    metric: str = "euclidean",
) -> Row:
    return Row(
        f"hierarchy/{method}-{name}",
        lambda s: linkage_job(draw(s), method, metric),
        ours,
        [peer],
        target,
        HEIGHTS,
    )


ROWS = [
    linkage_row("single", "traces-1Mx3", lambda s: s.traces(1_000_000, 3), spanning_tree, 2),
    linkage_row("single", "blobs-20kx64", lambda s: s.blobs(20_000, 64), spanning_tree, 5),
    linkage_row("ward", "blobs-50kx2", lambda s: s.blobs(50_000, 2), fastcluster_vector, 30),
    linkage_row("ward", "blobs-15kx64", lambda s: s.blobs(15_000, 64), fastcluster_matrix, 5),
    linkage_row("average", "blobs-20kx8", lambda s: s.blobs(20_000, 8), fastcluster_matrix, 10),
    linkage_row("complete", "blobs-20kx8", lambda s: s.blobs(20_000, 8), fastcluster_matrix, 10),
    linkage_row(
        "average",
        "embeddings-10kx384",
        lambda s: s.embeddings(10_000, dtype=np.float64),
        fastcluster_blas,
        2,
        "cosine",
    ),
    linkage_row(
        "average", "matrix-10k", condensed_distances, fastcluster_matrix, 1.5, "precomputed"
    ),
    linkage_row("centroid", "blobs-20kx8", lambda s: s.blobs(20_000, 8), fastcluster_vector, 3),
    Row(
        "hierarchy/connected-ward-photo",
        photo_job,
        our_connected_ward,
        [sklearn_connected_ward],
        20,
        same("summed squared deviations", squared_deviations, 0.02),
    ),
    Row(
        "hierarchy/leaf-order-2kx16",
        lambda s: Job(X=s.blobs(2000, 16)),
        our_leaf_order,
        [scipy_leaf_order],
        20,
        cost("summed distance between adjacent leaves", path_length, 1e-9),
    ),
    Row(
        "hierarchy/check-ward-1Mx2",
        lambda s: linkage_job(s.blobs(1_000_000, 2), "ward", smaller=s.blobs(100_000, 2)),
        ours,
        baseline=Contender("ours, 100k rows", partial(our_linkage, rows="smaller")),
        target=1 / 20,
        memory_limit_mb=1000,
    ),
    Row(
        "hierarchy/check-average-100kx3",
        lambda s: linkage_job(s.blobs(100_000, 3), "average"),
        ours,
        memory_limit_mb=2000,
    ),
    Row(
        "hierarchy/check-complete-100kx3",
        lambda s: linkage_job(s.blobs(100_000, 3), "complete"),
        ours,
        memory_limit_mb=2000,
    ),
]

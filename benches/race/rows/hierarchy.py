"""Agglomerative trees. Every contender answers with its merge heights."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.matrices import blas_condensed, scipy_name
from race.quality import same, total
from race.row import OURS, Call, Contender, Row, contender

HEIGHTS = same("sum of heights", total)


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

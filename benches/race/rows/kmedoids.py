"""k-medoids."""

from typing import Any

from race.job import Array, Job
from race.machine import allowed_threads
from race.matrices import blas_cosine_matrix, blas_euclidean_matrix, direct_matrix, scipy_name
from race.quality import cost
from race.row import OURS, Call, Row, contender


def mean_distance_to_medoid(job: Job, medoids: Array) -> float:
    from scipy.spatial.distance import cdist

    return float(cdist(job.X, job.X[medoids], scipy_name(job.metric)).min(axis=1).mean())


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    options = {"metric": job.metric, "sample_weight": job.weights}
    return Call(lambda: fc.kmedoids(job.X, job.k, **options), lambda fit: fit.medoids)


@contender(OURS)
def ours_sampled(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.kmedoids(job.X, job.k, sample=3000), lambda fit: fit.medoids)


@contender(OURS)
def ours_given_matrix(job: Job) -> Call:
    import fast_cluster as fc

    matrix = direct_matrix(job.X, job.metric)
    return Call(lambda: fc.kmedoids(matrix, job.k, metric="precomputed"), lambda fit: fit.medoids)


def fasterpam_medoids(matrix: Array, k: int) -> Any:
    from kmedoids import fasterpam

    # It is several times faster in Fortran order, which a symmetric matrix has for free.
    return fasterpam(matrix.T, k, random_state=0, n_cpu=allowed_threads()).medoids


@contender("fasterpam")
def fasterpam_given_matrix(job: Job) -> Call:
    matrix = direct_matrix(job.X, job.metric)
    fasterpam_medoids(matrix[:100, :100].copy(), 2)  # Loads the library outside the timing.
    return Call(lambda: fasterpam_medoids(matrix, job.k))


@contender("matrix + fasterpam")
def matrix_then_fasterpam(job: Job) -> Call:
    def matrix_of(X: Array) -> Array:
        if job.metric == "euclidean":
            return blas_euclidean_matrix(X)
        return blas_cosine_matrix(X) if job.metric == "cosine" else direct_matrix(X, job.metric)

    fasterpam_medoids(matrix_of(job.X[:100]), 2)  # Loads the libraries outside the timing.
    return Call(lambda: fasterpam_medoids(matrix_of(job.X), job.k))


COST = cost("cost a row", mean_distance_to_medoid)

ROWS = [
    Row(
        "kmedoids/matrix-10k",
        lambda s: Job(X=s.blobs(10_000, 16), k=20, metric="euclidean"),
        ours_given_matrix,
        [fasterpam_given_matrix],
        3,
        COST,
    ),
    Row(
        "kmedoids/blobs-20kx16",
        lambda s: Job(X=s.blobs(20_000, 16, 50), k=50, metric="euclidean"),
        ours,
        [matrix_then_fasterpam],
        5,
        COST,
    ),
    Row(
        "kmedoids/patches-10kx75",
        lambda s: Job(X=s.patches(10_000, 5), k=10, metric="manhattan"),
        ours,
        [matrix_then_fasterpam],
        3,
        COST,
    ),
    Row(
        "kmedoids/embeddings-8kx768",
        lambda s: Job(X=s.embeddings(8000, 768), k=10, metric="euclidean"),
        ours,
        [matrix_then_fasterpam],
        2,
        COST,
    ),
    Row(
        "kmedoids/check-sample-2Mx16",
        lambda s: Job(X=s.blobs(2_000_000, 16), k=20, metric="euclidean"),
        ours_sampled,
        memory_limit_mb=100,
    ),
    Row(
        "kmedoids/check-memory-200kx16",
        lambda s: Job(X=s.blobs(200_000, 16), k=20, metric="euclidean"),
        ours,
        quality=COST,
        memory_limit_mb=500,
    ),
]

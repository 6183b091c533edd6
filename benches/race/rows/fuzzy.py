"""Fuzzy c-means from a given start."""

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import cost
from race.row import OURS, Call, Row, contender

STEPS = 20


def fuzzy_job(source: Source, X: Array, k: int, m: float) -> Job:
    return Job(X=X, k=k, m=m, start=source.distinct_rows(X, k))


def memberships_and_squares(job: Job, centers: Array) -> tuple[Array, Array]:
    from scipy.spatial.distance import cdist

    squares = np.maximum(cdist(job.X, centers, "sqeuclidean"), 1e-30)
    closeness = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (job.m - 1))
    return closeness / closeness.sum(axis=1, keepdims=True), squares


def objective(job: Job, centers: Array) -> float:
    memberships, squares = memberships_and_squares(job, centers)
    return float((memberships**job.m * squares).sum()) / len(job.X)


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    options = {"init": job.start, "max_iter": STEPS, "tol": 0, "sample_weight": job.weights}
    return Call(lambda: fc.fuzzy_cmeans(job.X, job.k, m=job.m, **options), lambda fit: fit.centers)


@contender("scikit-fuzzy")
def scikit_fuzzy(job: Job) -> Call:
    """It starts from memberships, so it gets those of the starting centres."""
    from skfuzzy import cmeans

    start = np.ascontiguousarray(memberships_and_squares(job, job.start)[0].T)
    return Call(
        lambda: cmeans(job.X.T, job.k, job.m, error=0, maxiter=STEPS, init=start),
        lambda result: result[0],
    )


OBJECTIVE = cost("objective a row", objective)

ROWS = [
    Row(
        "fuzzy/pixels",
        lambda s: fuzzy_job(s, s.pixels(), 8, 2.0),
        ours,
        [scikit_fuzzy],
        20,
        OBJECTIVE,
    ),
    Row(
        "fuzzy/blobs-100kx16",
        lambda s: fuzzy_job(s, s.blobs(100_000, 16, 20), 20, 1.6),
        ours,
        [scikit_fuzzy],
        20,
        OBJECTIVE,
    ),
]

"""k-means with size limits, and on one column."""

import numpy as np

from race.job import Array, Job
from race.quality import cost
from race.row import OURS, Call, Row, contender


def inertia(job: Job, labels: Array) -> float:
    """The mean squared distance from a row to its cluster's mean; infinite if a size is wrong."""
    sizes = np.bincount(labels, minlength=job.k)
    if not job.min_size <= sizes.min() <= sizes.max() <= job.max_size:
        return np.inf
    means = np.stack([np.bincount(labels, column) / sizes for column in job.X.T], axis=1)
    return float(((job.X - means[labels]) ** 2).sum()) / len(labels)


def equal_sizes(X: Array, k: int) -> Job:
    return Job(X=X, k=k, min_size=len(X) // k, max_size=-(-len(X) // k))


def one_column(values: Array, k: int) -> Job:
    return Job(X=values[:, None], k=k, min_size=1, max_size=len(values))


@contender(OURS)
def ours_limited(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.kmeans(job.X, job.k, min_size=job.min_size, max_size=job.max_size))


@contender("k-means-constrained")
def constrained(job: Job) -> Call:
    from k_means_constrained import KMeansConstrained

    model = KMeansConstrained(job.k, job.min_size, job.max_size, n_init=1, random_state=0)
    return Call(lambda: model.fit(job.X).labels_)


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.kmeans(job.X, job.k))


@contender("ckmeans")
def ckmeans(job: Job) -> Call:
    from ckmeans import ckmeans

    values = np.ascontiguousarray(job.X[:, 0])
    return Call(
        lambda: ckmeans(values, job.k),
        lambda clusters: np.searchsorted([cluster[-1] for cluster in clusters], values),
    )


ROWS = [
    Row(
        "kmeans/equal-sizes",
        lambda s: equal_sizes(s.sample(s.towns(), s.scaled(20_000)), 40),
        ours_limited,
        [constrained],
        30,
        cost("inertia a row", inertia, slack=0.005),
    ),
    Row(
        "kmeans/one-column",
        lambda s: one_column(s.rng.lognormal(size=s.scaled(2_000_000)), 10),
        ours,
        [ckmeans],
        3,
        cost("inertia a row", inertia, slack=1e-12),
    ),
]

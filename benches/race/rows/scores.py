"""The silhouette, distance matrices and the cost of table input."""

from typing import Any

import numpy as np

from race.data import Source
from race.job import Job
from race.matrices import scipy_name
from race.quality import nearest_center, same, total
from race.row import OURS, Call, Row, contender


def silhouette_job(source: Source, n: int = 30_000) -> Job:
    from sklearn.cluster import kmeans_plusplus

    X = source.blobs(n, 16)
    labels = nearest_center(X, kmeans_plusplus(X, 20, random_state=source.seed)[0])
    return Job(X=X, labels=labels, metric="euclidean")


@contender(OURS)
def our_silhouette(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.silhouette(job.X, job.labels, metric=job.metric))


@contender("scikit-learn")
def sklearn_silhouette(job: Job) -> Call:
    from sklearn.metrics import silhouette_score

    return Call(lambda: silhouette_score(job.X, job.labels, metric=job.metric))


@contender(OURS)
def our_distances(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.distances(job.X, metric=job.metric, condensed=True), np.sum)


@contender("scipy pdist")
def scipy_distances(job: Job) -> Call:
    from scipy.spatial.distance import pdist

    return Call(lambda: pdist(job.X, scipy_name(job.metric)), np.sum)


def mixed_job(source: Source) -> Job:
    X = source.blobs(3000, 6)
    return Job(X=X, codes=source.rng.integers(5, size=(len(X), 4)))


def mixed_table(job: Job) -> Any:
    import pandas as pd

    words = np.array(["north", "south", "east", "west", "centre"])[job.codes]
    numbers = pd.DataFrame(job.X).add_prefix("number")
    return numbers.join(pd.DataFrame(words, dtype=object).add_prefix("word"))


@contender(OURS)
def our_gower(job: Job) -> Call:
    import fast_cluster as fc

    table = mixed_table(job)
    return Call(lambda: fc.distances(table, metric="gower"))


@contender("gower")
def gower_package(job: Job) -> Call:
    from gower import gower_matrix

    table = mixed_table(job)
    return Call(lambda: gower_matrix(table))


@contender(OURS)
def kmeans_on_table(job: Job) -> Call:
    import pandas as pd

    import fast_cluster as fc

    table = pd.DataFrame(job.X).add_prefix("number")
    return Call(lambda: fc.kmeans(table, 8), lambda fit: fit.inertia)


@contender("fast_cluster, array")
def kmeans_on_array(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.kmeans(job.X, 8), lambda fit: fit.inertia)


ROWS = [
    Row(
        "silhouette/blobs-30kx16",
        silhouette_job,
        our_silhouette,
        [sklearn_silhouette],
        10,
        same("silhouette", total, 1e-6),
    ),
    Row(
        "silhouette/check-memory-100kx16",
        lambda s: silhouette_job(s, 100_000),
        our_silhouette,
        memory_limit_mb=100,
    ),
    Row(
        "tables/check-pandas-1Mx8",
        lambda s: Job(X=s.blobs(1_000_000, 8, 8)),
        kmeans_on_table,
        target=0.8,
        quality=same("inertia", total),
        baseline=kmeans_on_array,
    ),
    Row(
        "distances/condensed-10kx16",
        lambda s: Job(X=s.blobs(10_000, 16), metric="euclidean"),
        our_distances,
        [scipy_distances],
        3,
        same("sum", total),
    ),
    # The gower package answers in float32.
    Row(
        "distances/gower-3kx10", mixed_job, our_gower, [gower_package], 20, same("sum", total, 1e-5)
    ),
]

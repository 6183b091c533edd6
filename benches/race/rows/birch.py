"""Building a BIRCH tree within a budget of subclusters."""

from typing import Any

import numpy as np

from race.job import Array, Job
from race.quality import cost, mean_squared_error
from race.row import OURS, Call, Row, contender

SCORED_ROWS = 100_000


def quantisation_error(job: Job, centers: Array) -> float:
    """Taken on evenly spaced rows, since all of them would cost more than the race."""
    if len(centers) > job.budget:
        raise ValueError(f"{len(centers)} subclusters exceed the budget of {job.budget}")
    return mean_squared_error(job.X[:: max(1, len(job.X) // SCORED_ROWS)], centers)


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(
        lambda: fc.BirchTree(max_subclusters=job.budget).update(job.X, sample_weight=job.weights),
        lambda tree: tree.centers,
    )


@contender("betulars")
def betulars(job: Job) -> Call:
    """It takes only float64."""
    from betulars import Betula

    return Call(
        lambda: Betula(np.asarray(job.X, np.float64), maxleaves=job.budget),
        lambda tree: [leaf.centroid for leaf in tree.leaf_clusters],
    )


@contender("betula-cluster")
def betula_cluster(job: Job) -> Call:
    """`partial_fit` builds the tree alone, where `fit` would also cluster its leaves."""
    from betula_cluster import Betula

    return Call(
        lambda: Betula(feature="spherical", method="kmeans", max_leaves=job.budget).partial_fit(
            job.X
        ),
        lambda tree: tree.microcluster_centers_,
    )


@contender(OURS)
def our_stream(job: Job) -> Call:
    """Each chunk is the job's rows under a new small shift, made in one reused buffer."""
    import fast_cluster as fc

    chunk = job.X.copy()

    def run() -> Any:
        tree, rng = fc.BirchTree(max_subclusters=job.budget), np.random.default_rng(0)
        for _ in range(job.n_chunks):
            tree.update(np.add(job.X, rng.normal(scale=0.1), out=chunk))
        if tree.counts.sum() != job.n_chunks * len(job.X):
            raise ValueError("the tree lost rows")
        return tree.centers

    return Call(run)


PEERS = [betulars, betula_cluster]
ERROR = cost("quantisation error", quantisation_error, slack=0)

ROWS = [
    Row(
        "birch/blobs-2Mx2",
        lambda s: Job(X=s.blobs(2_000_000, 2), budget=5000),
        ours,
        PEERS,
        2,
        ERROR,
    ),
    Row(
        "birch/blobs-1Mx16",
        lambda s: Job(X=s.blobs(1_000_000, 16), budget=5000),
        ours,
        PEERS,
        2,
        ERROR,
    ),
    Row(
        "birch/stream-100Mx2",
        lambda s: Job(X=s.blobs(1_000_000, 2), budget=5000, n_chunks=100),
        our_stream,
        quality=ERROR,
        memory_limit_mb=10,
    ),
]

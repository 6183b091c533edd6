"""Mean shift: speed, and growth with the number of rows."""

from functools import partial

from race.cache import cached
from race.data import Source
from race.job import Array, Job
from race.quality import Quality
from race.row import OURS, Call, Contender, Row, contender


def our_call(job: Job, rows: str = "X") -> Call:
    import fast_cluster as fc

    X, bandwidth = getattr(job, rows), getattr(job, "bandwidth", None)
    return Call(lambda: fc.mean_shift(X, bandwidth), lambda fit: fit.centers)


ours = Contender(OURS, our_call)


@contender("scikit-learn")
def sklearn_binned(job: Job) -> Call:
    """On one process: with so few seeds, starting others costs more than they save."""
    from sklearn.cluster import MeanShift

    model = MeanShift(bandwidth=job.bandwidth, bin_seeding=True)
    return Call(lambda: model.fit(job.X), lambda fit: fit.cluster_centers_)


def farthest_mode(job: Job, centers: Array) -> float:
    """The farthest that a mode of either side is from the other side's, in bandwidths."""
    from scipy.spatial.distance import cdist

    key = f"modes-{job.fingerprint()}"
    theirs = cached(key, lambda: sklearn_binned.prepare(job).run().cluster_centers_)
    distances = cdist(centers, theirs) / job.bandwidth
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))


def growth_job(source: Source) -> Job:
    X = source.blobs(1_000_000, 2)
    return Job(X=X, smaller=X[: len(X) // 10].copy())


ROWS = [
    Row(
        "mean-shift/blobs-100kx3",
        lambda s: Job(X=s.blobs(100_000, 3), bandwidth=2.5),
        ours,
        [sklearn_binned],
        20,
        Quality("distance from scikit-learn's modes", farthest_mode, lambda own, _: own < 0.01),
    ),
    Row(
        "mean-shift/check-growth-1Mx2",
        growth_job,
        ours,
        baseline=Contender("ours, 100k rows", partial(our_call, rows="smaller")),
        target=1 / 15,
        memory_limit_mb=200,
    ),
]

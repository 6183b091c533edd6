"""OPTICS: speed, and growth with the number of rows."""

from functools import partial

import numpy as np

from race.data import Source
from race.job import Array, Job
from race.quality import same, total
from race.row import OURS, Call, Contender, Row, contender

MIN_PTS = 10


def finite(reachability: Array) -> Array:
    return np.asarray(np.nan_to_num(reachability, posinf=0))


def our_call(job: Job, rows: str = "X") -> Call:
    import fast_cluster as fc

    X = getattr(job, rows)
    return Call(lambda: fc.optics(X, job.min_pts), lambda fit: finite(fit.reachability))


ours = Contender(OURS, our_call)
ours_on_a_tenth = Contender("ours, 100k rows", partial(our_call, rows="smaller"))


@contender("scikit-learn")
def sklearn_optics(job: Job) -> Call:
    """On one thread: it queries a row at a time, and would start its workers for each."""
    from sklearn.cluster import OPTICS

    model = OPTICS(min_samples=job.min_pts)
    return Call(lambda: model.fit(job.X), lambda fit: finite(fit.reachability_))


def fingerprint(job: Job, reachability: Array) -> float:
    """A sum in which each row has its own factor, so that swapped values show."""
    return total(job, reachability * np.random.default_rng(0).random(len(reachability)))


def growth_job(source: Source, decimals: int | None = None) -> Job:
    small, large = (source.blobs(n, 2) for n in (100_000, 1_000_000))
    if decimals is not None:
        small, large = small.round(decimals), large.round(decimals)
    return Job(X=large, smaller=small, min_pts=MIN_PTS)


ROWS = [
    Row(
        "optics/traces-20kx3",
        lambda s: Job(X=s.traces(20_000, 3), min_pts=MIN_PTS),
        ours,
        [sklearn_optics],
        100,
        same("weighted sum of reachabilities", fingerprint),
    ),
    *(
        Row(name, job, ours, baseline=ours_on_a_tenth, target=1 / 15, memory_limit_mb=800)
        for name, job in [
            ("optics/check-growth-1Mx2", growth_job),
            ("optics/check-growth-repeats-1Mx2", partial(growth_job, decimals=1)),
        ]
    ),
]

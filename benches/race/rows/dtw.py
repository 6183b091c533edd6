"""Dynamic time warping."""

import numpy as np

from race.data import Source
from race.job import Job
from race.machine import allowed_threads
from race.quality import same, total
from race.row import OURS, Call, Row, contender

WINDOW = 12


def random_walks(source: Source) -> Job:
    return Job(X=source.rng.normal(size=(2000, 128)).cumsum(axis=1))


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.distances(job.X, metric=fc.Dtw(WINDOW), condensed=True), np.sum)


@contender("dtaidistance")
def dtaidistance(job: Job) -> Call:
    from dtaidistance.dtw import distance_matrix_fast

    # Its window counts the diagonal too.
    options = {"window": WINDOW + 1, "compact": True, "parallel": allowed_threads() > 1}
    return Call(lambda: distance_matrix_fast(job.X, **options), np.sum)


ROWS = [
    Row("distances/dtw-2000x128", random_walks, ours, [dtaidistance], 20, same("sum", total, 1e-12))
]

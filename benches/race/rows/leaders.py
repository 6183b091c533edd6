"""Near-duplicates among real sentences."""

import numpy as np

from race.job import Array, Job
from race.machine import has_avx512
from race.quality import same
from race.row import OURS, Call, Row, contender


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(lambda: fc.leaders(job.X, job.radius, metric="cosine"), lambda fit: fit.labels)


@contender("faiss + a loop", **({"OPENBLAS_CORETYPE": "SkylakeX"} if has_avx512() else {}))
def range_search(job: Job) -> Call:
    import faiss

    def run() -> Array:
        index = faiss.IndexFlatIP(job.X.shape[1])
        index.add(job.X)
        starts, _, near = index.range_search(job.X, 1 - job.radius)
        labels, n_clusters = np.full(len(job.X), -1), 0
        for row in range(len(labels)):
            if labels[row] < 0:
                members = near[starts[row] : starts[row + 1]]
                labels[members[labels[members] < 0]] = n_clusters
                n_clusters += 1
        return labels

    return Call(run)


ROWS = [
    Row(
        "leaders/glosses-50kx384",
        lambda s: Job(X=s.glosses(50_000), radius=0.2),
        ours,
        [range_search],
        10,
        # The peer's float32 may put a pair on the other side of the radius.
        same("clusters", lambda _, labels: float(labels.max() + 1), 1e-4),
    )
]

"""HDBSCAN: speed and memory."""

import numpy as np

from race.job import Array, Job
from race.matrices import unit_rows
from race.quality import similar_labels
from race.row import OURS, Call, Contender, Row, contender


def hdbscan_job(X: Array, metric: str = "euclidean") -> Job:
    return Job(X=X, metric=metric, min_cluster_size=50, min_pts=10)


@contender(OURS)
def ours(job: Job) -> Call:
    import fast_cluster as fc

    return Call(
        lambda: fc.hdbscan(job.X, job.min_cluster_size, min_pts=job.min_pts, metric=job.metric),
        lambda fit: fit.labels,
    )


@contender("hdbscan-rs")
def hdbscan_rs(job: Job) -> Call:
    from hdbscan_rs import HDBSCAN

    return Call(lambda: HDBSCAN(job.min_cluster_size, job.min_pts).fit_predict(job.X))


@contender("BLAS + scikit-learn")
def sklearn_matrix(job: Job) -> Call:
    """For cosine on hundreds of columns, where it beats both hdbscan-rs and hdbscan."""
    from sklearn.cluster import HDBSCAN

    model = HDBSCAN(job.min_cluster_size, job.min_pts, metric="precomputed", copy=False)

    def run() -> Array:
        # Its own metric="cosine" has crashed at this size, so the matrix is built here.
        unit = unit_rows(job.X.astype(float))
        matrix = unit @ -unit.T
        matrix += 1
        np.fill_diagonal(matrix, 0)
        return np.asarray(model.fit_predict(np.abs(matrix, out=matrix)))

    return Call(run)


def hdbscan_labels(job: Job) -> Array:
    """The hdbscan package with its approximation off. It does not count the row itself."""
    from hdbscan import HDBSCAN

    model = HDBSCAN(
        job.min_cluster_size,
        job.min_pts - 1,
        algorithm="boruvka_kdtree",
        approx_min_span_tree=False,
        core_dist_n_jobs=1,
    )
    return np.asarray(model.fit_predict(job.X))


LIKE_HDBSCAN = similar_labels("hdbscan", hdbscan_labels, 0.98)
LIKE_SKLEARN = similar_labels("scikit-learn", lambda job: sklearn_matrix.prepare(job).run(), 0.98)

ROWS = [
    Row("hdbscan/towns", lambda s: hdbscan_job(s.towns()), ours, [hdbscan_rs], 2, LIKE_HDBSCAN),
    Row(
        "hdbscan/blobs-50kx10",
        lambda s: hdbscan_job(s.blobs(50_000, 10)),
        ours,
        [hdbscan_rs],
        2,
        LIKE_HDBSCAN,
    ),
    Row(
        "hdbscan/embeddings-20kx384",
        lambda s: hdbscan_job(s.embeddings(20_000), "cosine"),
        ours,
        [sklearn_matrix],
        5,
        LIKE_SKLEARN,
    ),
    Row(
        "hdbscan/check-large-min-pts-200kx2",
        lambda s: Job(
            X=s.blobs(200_000, 2), metric="euclidean", min_cluster_size=2000, min_pts=2000
        ),
        ours,
        baseline=Contender("ours, min_pts 10", lambda job: ours.prepare(hdbscan_job(job.X))),
        target=1 / 10,
        memory_limit_mb=100,
    ),
    Row(
        "hdbscan/check-memory-5Mx2",
        lambda s: hdbscan_job(s.traces(5_000_000, 2)),
        ours,
        memory_limit_mb=2000,
    ),
]

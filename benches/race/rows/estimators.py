"""The scikit-learn estimators, on rows that the functions race too."""

from dataclasses import replace

from race.job import Job
from race.row import OURS, Call, Row, contender
from race.rows import dbscan, kmeans


@contender(OURS)
def our_dbscan(job: Job) -> Call:
    from fast_cluster.sklearn import DBSCAN

    return Call(lambda: DBSCAN(job.eps, min_samples=job.min_pts).fit(job.X).labels_)


@contender(OURS)
def our_lloyd(job: Job) -> Call:
    from fast_cluster.sklearn import KMeans

    model = KMeans(job.k, init=job.start, n_init=1, max_iter=job.steps, tol=0)
    return Call(lambda: model.fit(job.X).cluster_centers_)


@contender(OURS)
def our_kmeans(job: Job) -> Call:
    from fast_cluster.sklearn import KMeans

    return Call(lambda: KMeans(job.k, random_state=0).fit(job.X).cluster_centers_)


_OURS = {
    "dbscan/traces-1Mx2": our_dbscan,
    "dbscan/iris": our_dbscan,
    "kmeans/lloyd-blobs-2Mx8": our_lloyd,
    "kmeans/defaults-iris": our_kmeans,
}
ROWS: list[Row] = [
    replace(row, name=f"estimator/{row.name.replace('/', '-')}", ours=_OURS[row.name])
    for row in (*dbscan.ROWS, *kmeans.ROWS)
    if row.name in _OURS
]
